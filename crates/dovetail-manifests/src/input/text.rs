//! From bytes to text.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::diagnostic::Problem;
use crate::limits::FILE_BYTES;

/// The text of a file, or of standard input for `-`.
pub fn read_path(path: &Path) -> io::Result<String> {
    if path == "-" {
        return read(io::stdin().lock());
    }
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    check_size(size)?;
    // A buffer that grew by doubling would need twice the memory for a large dump.
    let mut text = String::new();
    text.try_reserve_exact(usize::try_from(size).unwrap_or(usize::MAX))?;
    read_into(text, file)
}

/// Reads UTF-8, or UTF-16 that has a byte-order mark.
pub fn read(reader: impl Read) -> io::Result<String> {
    read_into(String::new(), reader)
}

fn read_into(mut text: String, reader: impl Read) -> io::Result<String> {
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
    check_size(decoder.take(FILE_BYTES + 1).read_to_string(&mut text)? as u64)?;
    Ok(text)
}

pub fn unreadable(error: &io::Error) -> Problem {
    let problem = Problem::new(format!("cannot be read: {error}"));
    match error.kind() {
        ErrorKind::FileTooLarge => {
            Problem::new(error.to_string()).hint("split it into several files")
        }
        ErrorKind::InvalidData => problem.hint("save it as UTF-8 text, with no compression"),
        _ => problem,
    }
}

fn check_size(bytes: u64) -> io::Result<()> {
    if bytes <= FILE_BYTES {
        return Ok(());
    }
    let message = format!("is larger than the limit of {} GiB", FILE_BYTES >> 30);
    Err(io::Error::new(ErrorKind::FileTooLarge, message))
}
