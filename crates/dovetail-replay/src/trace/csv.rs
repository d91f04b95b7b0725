//! Reading a trace from CSV, with one row for each pod.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};
use dovetail_resources::{CPU, MEMORY, Quantity, Resources};
use serde_json::json;

use super::{Kind, Lifetime, MOST_ROWS, MOST_SECONDS, Trace, TraceError, Workload, on_line};

const COLUMNS: [&str; 7] = ["start", "end", "workload", "kind", "cpu", "memory", "gpu"];
const GPU: &str = "nvidia.com/gpu";

/// A workload as a row gives it.
#[derive(Clone)]
struct Listed {
    name: String,
    kind: Kind,
    millicores: u32,
    mebibytes: u32,
    gpus: u32,
}

impl From<Listed> for Workload {
    fn from(Listed { name, kind, millicores, mebibytes, gpus }: Listed) -> Self {
        let mut requests = Resources::new()
            .with(CPU, Quantity::from_millis(millicores.into()))
            .with(MEMORY, Quantity::from_units(i64::from(mebibytes) << 20));
        let mut spec = json!({});
        if gpus > 0 {
            requests.set(GPU, Quantity::from_units(gpus.into()));
            // As the ExtendedResourceToleration admission plugin would add it.
            spec["tolerations"] =
                json!([{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]);
        }
        spec["containers"] =
            json!([{"name": "app", "image": "pause", "resources": {"requests": requests}}]);
        if kind == Kind::Job {
            spec["restartPolicy"] = "Never".into();
        }
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        Self { namespace: "default".to_owned(), name, kind, may_surge: true, requests, template }
    }
}

struct Row<'a> {
    record: &'a StringRecord,
    line: u64,
    /// The place of each column that the header names.
    places: &'a BTreeMap<&'static str, usize>,
}

impl Row<'_> {
    fn text(&self, column: &str) -> &str {
        self.record.get(self.places[column]).unwrap_or_default()
    }

    fn error(&self, column: &'static str, problem: impl Into<String>) -> TraceError {
        TraceError {
            column: Some((self.places[column] + 1, column)),
            ..on_line(self.line, problem)
        }
    }

    fn number(&self, column: &'static str, unit: &str, most: u32) -> Result<u32, TraceError> {
        let text = self.text(column);
        // A data frame writes `60.0` in a column that has empty cells.
        let whole = text.strip_suffix(".0").unwrap_or(text);
        whole.parse().ok().filter(|number| *number <= most).ok_or_else(|| {
            let shown: String = text.chars().take(40).collect();
            self.error(
                column,
                format!("expected a whole number of {unit} from 0 to {most}, not {shown:?}"),
            )
        })
    }

    fn workload(&self) -> Result<Listed, TraceError> {
        let name = self.text("workload");
        if !(1..=253).contains(&name.len()) {
            return Err(self.error("workload", "expected a name of 1 to 253 bytes"));
        }
        Ok(Listed {
            name: name.to_owned(),
            kind: match self.text("kind") {
                "service" => Kind::Service,
                "job" => Kind::Job,
                _ => return Err(self.error("kind", "expected service or job")),
            },
            millicores: self.number("cpu", "millicores", 10_000_000)?,
            mebibytes: self.number("memory", "MiB", 100_000_000)?,
            gpus: self.number("gpu", "GPUs", 1000)?,
        })
    }

    fn lifetime(&self, workload: usize) -> Result<Lifetime, TraceError> {
        let start = self.number("start", "seconds", MOST_SECONDS)?;
        let end =
            (!self.text("end").is_empty()).then(|| self.number("end", "seconds", MOST_SECONDS));
        match end.transpose()? {
            Some(end) if end < start => {
                Err(self.error("end", format!("{end} is before the start, {start}")))
            }
            end => Ok(Lifetime { start, end, workload }),
        }
    }

    fn check_agrees(&self, own: &Listed, first: &Listed, line: u64) -> Result<(), TraceError> {
        let differences = [
            ("kind", own.kind != first.kind),
            ("cpu", own.millicores != first.millicores),
            ("memory", own.mebibytes != first.mebibytes),
            ("gpu", own.gpus != first.gpus),
        ];
        let Some((column, _)) = differences.into_iter().find(|it| it.1) else { return Ok(()) };
        Err(self.error(
            column,
            format!("differs from line {line}; a workload has one size and one kind"),
        ))
    }
}

impl Trace {
    /// Reads the columns `start,end,workload,kind,cpu,memory,gpu`. Neither the order of the columns
    /// nor that of the rows matters, and other columns are ignored.
    pub fn from_csv(text: &str) -> Result<Self, TraceError> {
        // Spreadsheets write semicolons where the comma is the decimal mark, and copy with tabs.
        let columns = |delimiter: &u8| records(text, *delimiter).next().map(|header| header.len());
        let delimiter = [b'\t', b';', b','].into_iter().max_by_key(columns).unwrap_or(b',');
        let mut records = records(text, delimiter).peekable();
        let header = records.next().unwrap_or_default();
        let places = places(&header, line_of(&header, text))?;
        let (mut workloads, mut rows) =
            (BTreeMap::<String, (Listed, u64, usize)>::new(), Vec::new());
        let mut lines = Lines::new(text);
        while let Some(record) = records.next() {
            let row = Row { record: &record, line: lines.of(&record), places: &places };
            if records.peek().is_none() && has_open_quote(&record, text) {
                return Err(on_line(row.line, "has a quote that is never closed"));
            }
            if record.len() != header.len() {
                let problem =
                    format!("has {} fields, where the header has {}", record.len(), header.len());
                return Err(on_line(row.line, problem));
            }
            if rows.len() == MOST_ROWS {
                return Err(on_line(row.line, format!("is over the limit of {MOST_ROWS} pods")));
            }
            let (own, next) = (row.workload()?, workloads.len());
            let (first, line, index) =
                workloads.entry(own.name.clone()).or_insert((own.clone(), row.line, next));
            row.check_agrees(&own, first, *line)?;
            rows.push((row.lifetime(*index)?, row.line));
        }

        // Workloads are numbered by name, so that the order of the rows cannot change a result.
        let mut numbers = vec![0; workloads.len()];
        workloads.values().enumerate().for_each(|(number, (.., index))| numbers[*index] = number);
        rows.iter_mut().for_each(|(pod, _)| pod.workload = numbers[pod.workload]);
        rows.sort_unstable();
        let end = rows.iter().map(|(pod, _)| pod.end.unwrap_or(pod.start)).max().unwrap_or(0);
        if end == 0 {
            return Err(on_line(
                lines.line,
                "the trace has no length: it needs a pod that starts or ends after 0",
            ));
        }
        let workloads = workloads.into_values().map(|(workload, ..)| workload.into()).collect();
        let pods = rows.iter().map(|(pod, _)| *pod).collect();
        let trace = Self { workloads, pods, end, actual: None };
        trace.check_crowding().map_err(|(second, problem)| {
            on_line(rows.iter().rfind(|(pod, _)| pod.start <= second).map_or(1, |it| it.1), problem)
        })?;
        Ok(trace)
    }
}

/// The rows that are not blank.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .trim(Trim::All)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    reader.into_records().map_while(Result::ok).filter(|it| it.iter().any(|it| !it.is_empty()))
}

/// Whether the last record of a text has taken in further lines, for want of a closing quote.
fn has_open_quote(last: &StringRecord, text: &str) -> bool {
    let start = last.position().map_or(0, |it| it.byte() as usize);
    let quotes = text.bytes().skip(start).filter(|byte| *byte == b'"').count();
    quotes % 2 == 1 && last.iter().any(|field| field.contains(['\n', '\r']))
}

fn places(header: &StringRecord, line: u64) -> Result<BTreeMap<&'static str, usize>, TraceError> {
    let place = |column: &'static str| {
        let mut places = header.iter().enumerate().filter(|it| it.1.eq_ignore_ascii_case(column));
        match (places.next(), places.next()) {
            (Some((place, _)), None) => Ok((column, place)),
            (Some(_), Some(_)) => Err(on_line(line, format!("the header names {column} twice"))),
            (None, _) => Err(on_line(
                line,
                format!("the header lacks {column}; expected {}", COLUMNS.join(",")),
            )),
        }
    };
    COLUMNS.into_iter().map(place).collect()
}

fn line_of(record: &StringRecord, text: &str) -> u64 {
    Lines::new(text).of(record)
}

/// Counts lines up to each record in turn. A record's own position is where the last one ended,
/// which is before any blank lines, and before the second half of a CRLF.
struct Lines<'a> {
    text: &'a [u8],
    counted: usize,
    line: u64,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), counted: 0, line: 1 }
    }

    fn of(&mut self, record: &StringRecord) -> u64 {
        let after_last = record.position().map_or(0, |it| it.byte() as usize);
        let gap = self.text.iter().skip(after_last).take_while(|byte| b"\r\n".contains(byte));
        let start = after_last + gap.count();
        let passed = self.text.get(self.counted..start).unwrap_or_default();
        self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.counted = start;
        self.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "start,end,workload,kind,cpu,memory,gpu\n0,60,web,service,500,512,0\n5,,build,job,1,2,3\n";

    #[test]
    fn a_trace_reads_the_same_however_it_was_saved() {
        let clean = Trace::from_csv(CLEAN).unwrap();
        assert_eq!((clean.seconds(), clean.pods(), clean.pods[1].end), (60, 2, None));
        for text in [
            &CLEAN.replace('\n', "\r\n"),
            &CLEAN.replace(',', " , "),
            &CLEAN.replace(',', ";"),
            &CLEAN.replace(',', "\t"),
            &CLEAN.replace("60", "60.0"),
            &format!("\n{}\n,,,,,,\n", CLEAN.replace("web", "\"web\"")),
            "Workload,note,kind,cpu,memory,gpu,start,end\nbuild,x,job,1,2,3,5,\nweb,,service,500,512,0,0,60",
        ] {
            assert_eq!(Trace::from_csv(text).as_ref(), Ok(&clean), "{text}");
        }
    }

    #[test]
    fn a_fault_is_named_by_line_and_column() {
        for (row, expected) in [
            ("1.5,9,a,job,1,1,0", "line 5, column 1 (start): expected a whole number of seconds"),
            ("9,8,a,job,1,1,0", "line 5, column 2 (end): 8 is before the start, 9"),
            ("0,99999999999,a,job,1,1,0", "line 5, column 2 (end): expected"),
            ("0,9,,job,1,1,0", "line 5, column 3 (workload): expected a name"),
            ("0,9,a,cron,1,1,0", "line 5, column 4 (kind): expected service or job"),
            ("0,9,a,job,-1,1,0", "line 5, column 5 (cpu): expected"),
            ("0,9,web,service,500,1,0", "line 5, column 6 (memory): differs from line 2"),
            ("0,9,a,job,1,1", "line 5: has 6 fields, where the header has 7"),
        ] {
            for ending in ["\n", "\r\n"] {
                let text = format!("{CLEAN}\n{row}\n").replace('\n', ending);
                let error = Trace::from_csv(&text).unwrap_err().to_string();
                assert!(error.starts_with(expected), "{error}");
            }
        }
        let error = |text: &str| Trace::from_csv(text).unwrap_err().to_string();
        let noted = "start,end,workload,kind,cpu,memory,gpu,note\n0,9,a,job,1,1,0,\"a\nb\"\n";
        assert_eq!(Trace::from_csv(noted).unwrap().pods(), 1);
        let unclosed = format!("{noted}0,9,a,job,1,1,0,\"a\n0,9,a,job,1,1,0,b\n");
        assert_eq!(error(&unclosed), "line 4: has a quote that is never closed");
        assert!(error("").starts_with("line 1: the header lacks start"));
        assert!(error("start,end,workload,kind,cpu,memory,gpu\n").contains("has no length"));
    }
}
