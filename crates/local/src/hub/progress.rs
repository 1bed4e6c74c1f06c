use std::io::{Write, stderr};

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

use super::client::RemoteFile;

const LAYOUT: &str = "{wide_bar} {decimal_bytes:>9} {decimal_bytes_per_sec:>11} {eta:>3}";

/// Announces a download of weights; the other files are over too soon to watch. The bar draws
/// only on a terminal, and clears itself when it is dropped.
pub(super) fn bar(wanted: bool, model: &str, file: &RemoteFile) -> ProgressBar {
    if !wanted || !file.name.ends_with(".safetensors") {
        return ProgressBar::hidden();
    }
    // A closed standard error is no reason to stop.
    let _ = writeln!(stderr(), "Downloading {model} ({}, {})", file.name, DecimalBytes(file.size));
    let style =
        ProgressStyle::with_template(LAYOUT).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(file.size).with_style(style)
}
