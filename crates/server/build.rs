//! Puts the console's page and its content security policy in `OUT_DIR`, or a page that says how
//! to get them.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

type Outcome = Result<(), Box<dyn Error>>;

const MODE: &str = "RUNSTREAM_CONSOLE";
const PAGE: &str = "console.html";
const POLICY: &str = "policy.txt";

/// What the page is made from, below the repository's root.
const SOURCES: [&str; 6] = [
    "console/package.json",
    "console/scripts",
    "console/src",
    "package-lock.json",
    "sdk/typescript/package.json",
    "sdk/typescript/src",
];

fn main() -> Outcome {
    println!("cargo::rerun-if-env-changed={MODE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    match env::var(MODE).unwrap_or_default().as_str() {
        "skip" => leave_out(&out),
        "require" => {
            embed(&out).or_else(|why| refuse(&format!("The console was not built: {why}")))
        }
        "" => embed(&out).or_else(|why| {
            println!("cargo::warning=Built without the web console: {why}");
            println!(
                "cargo::warning=Set {MODE}=require to try again, or {MODE}=skip to do without."
            );
            leave_out(&out)
        }),
        other => {
            refuse(&format!("{MODE} is `{other}`. Set it to `skip` or `require`, or unset it."))
        }
    }
}

fn refuse(message: &str) -> Outcome {
    println!("cargo::error={message}");
    Ok(())
}

fn embed(out: &Path) -> Outcome {
    if let Some(root) = repository() {
        return bundle(&root, out);
    }
    for name in [PAGE, POLICY] {
        let packaged = fs::read(Path::new("bundle").join(name))
            .map_err(|error| format!("this copy of the crate has no bundle/{name}: {error}"))?;
        fs::write(out.join(name), packaged)?;
    }
    Ok(())
}

/// A packaged or vendored crate has none, whatever the folders around it hold.
fn repository() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    let root = here.ancestors().nth(2).filter(|_| here.ends_with("crates/server"))?;
    SOURCES.iter().all(|source| root.join(source).exists()).then(|| root.to_owned())
}

fn bundle(root: &Path, out: &Path) -> Outcome {
    // Relative, so that a checkout which is copied with its `target` watches its own sources.
    for source in SOURCES {
        println!("cargo::rerun-if-changed=../../{source}");
    }
    let script = Command::new("node")
        .arg(root.join("console/scripts/embed.js"))
        .args([out, &out.join("npm")])
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("it needs Node.js and npm, and `node` did not start: {error}"))?;
    if script.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&script.stderr);
    let said: Vec<_> =
        said.lines().map(str::trim).filter(|line| !line.is_empty()).take(8).collect();
    Err(format!("{} ({})", said.join(" "), script.status).into())
}

fn leave_out(out: &Path) -> Outcome {
    fs::write(out.join(PAGE), include_str!("src/no-console.html"))?;
    Ok(fs::write(out.join(POLICY), "default-src 'none'; frame-ancestors 'none'")?)
}
