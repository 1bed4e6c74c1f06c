//! Telling a history. Telling it changes nothing in it, so a seed is run silently, and again aloud
//! if it fails.

use std::{fmt, io::Write, sync::OnceLock, time::Instant};

/// The digits of a random id. The journal keeps the last few.
const ID_DIGITS: usize = 32;
const KEPT_DIGITS: usize = 4;
const LONGEST_LINE: usize = 400;

static OPENED: OnceLock<Instant> = OnceLock::new();

/// Has every later [`note!`](crate::note) printed, with the time since now.
pub fn open() {
    OPENED.get_or_init(Instant::now);
}

/// Whether notes are printed.
pub fn is_open() -> bool {
    OPENED.get().is_some()
}

/// Adds a line about someone. Its arguments are not evaluated while the journal is closed.
#[macro_export]
macro_rules! note {
    ($who:expr, $($what:tt)*) => {
        if $crate::journal::is_open() {
            $crate::journal::write(&$who, format_args!($($what)*));
        }
    };
}

#[doc(hidden)]
pub fn write(who: &str, what: fmt::Arguments<'_>) {
    let seconds = OPENED.get().map_or(0.0, |opened| opened.elapsed().as_secs_f64());
    let what = with_short_ids(&what.to_string());
    let what = &what[..what.floor_char_boundary(LONGEST_LINE)];
    writeln!(std::io::stdout(), "{seconds:8.3}  {who:<9} {what}").ok();
}

/// Has `run_0199…c3f1` read `run_c3f1`.
pub fn with_short_ids(text: &str) -> String {
    let shorten = |piece: &str| {
        let digits = piece.bytes().take_while(u8::is_ascii_hexdigit).count();
        piece[if digits == ID_DIGITS { ID_DIGITS - KEPT_DIGITS } else { 0 }..].to_owned()
    };
    text.split_inclusive('_').map(shorten).collect()
}
