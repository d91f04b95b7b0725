//! Union-find.

/// Numbers in sets that can be joined. The lowest number of a set is its root.
pub(crate) struct DisjointSets(Vec<usize>);

impl DisjointSets {
    /// Each number below `count` in a set of its own.
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    pub fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    pub fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.root(one), self.root(other));
        self.0[one.max(other)] = one.min(other);
    }

    /// Joins the members that pass a test, and returns one of them.
    pub fn join_all(&mut self, members: &[usize], passes: impl Fn(usize) -> bool) -> Option<usize> {
        let mut first = None;
        for &member in members {
            if first.is_none_or(|first| self.root(first) != self.root(member)) && passes(member) {
                self.join(*first.get_or_insert(member), member);
            }
        }
        first
    }

    /// Whether some of these members are in different sets.
    pub fn are_apart(&mut self, members: &[Option<usize>]) -> bool {
        let mut roots = members.iter().flatten().map(|&member| self.root(member));
        roots.next().is_some_and(|first| roots.any(|root| root != first))
    }
}
