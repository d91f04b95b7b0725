//! Shares the machine between test beds: its ports, and its memory.

use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::{env, io};

use crate::Error;
use crate::cache::Lock;

/// Below the ranges from which Linux and macOS give ports to outgoing connections, so that none of
/// those can take a port between its choice and its server's start.
const PORTS: Range<u16> = 21_000..23_000;

const LIMIT_VARIABLE: &str = "DOVETAIL_TESTBED_LIMIT";

/// Test beds mostly wait, so memory limits them before cores do. Each takes about 700 MiB.
const DEFAULT_LIMIT: usize = 8;

/// A free loopback port that no other test bed will choose while this value lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: Lock,
}

impl Port {
    /// Reserves a port.
    pub fn reserve() -> Result<Self, Error> {
        // A random start keeps apart even test beds that share no cache, and so no locks.
        let start = fastrand::u16(PORTS);
        for number in (start..PORTS.end).chain(PORTS.start..start) {
            if let Some(lock) = Lock::try_take(&format!("port-{number}"))?
                && TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok()
            {
                return Ok(Self { number, _lock: lock });
            }
        }
        Err(Error::io(format!("find a free port in {PORTS:?}"))(io::ErrorKind::AddrInUse.into()))
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

/// Waits until fewer test beds than the limit are running, in this process and in others.
pub(crate) async fn take_turn() -> Result<Lock, Error> {
    let limit = match env::var(LIMIT_VARIABLE) {
        Ok(text) => text.parse::<NonZeroUsize>().map(usize::from).map_err(|_| Error::Setting {
            variable: LIMIT_VARIABLE,
            problem: format!("expected a positive whole number, found {text:?}"),
        })?,
        Err(_) => DEFAULT_LIMIT,
    };
    let turns: Vec<_> = (0..limit.min(PORTS.len())).map(|turn| format!("bed-{turn}")).collect();
    Lock::take_any(&turns).await
}
