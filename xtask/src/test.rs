//! `cargo xtask test`

use std::{
    env, fs,
    panic::resume_unwind,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::{Result, bail, ensure};

use crate::shell::{cargo, command, run, target, works};

const PYTHON_TESTS: &str = "crates/server/tests/python";
const PYTHON_APPS: &str = "crates/server/tests/apps";
const PYTHON_PACKAGE: &str = "sdk/python";
const MCP_SERVERS: &str = "crates/tools/tests/python";
const STAGES: [&str; 4] = ["lint", "rust", "python", "web"];

/// One set of packages and features for every step, so that each dependency is built once.
const EVERYTHING: &str = "--workspace --all-features --locked";

pub(crate) fn execute(wanted: &[String]) -> Result<()> {
    if let Some(unknown) = wanted.iter().find(|stage| !STAGES.contains(&stage.as_str())) {
        bail!("there is no stage `{unknown}`; choose from {}", STAGES.join(", "));
    }
    let wants = |stage: &str| wanted.is_empty() || wanted.iter().any(|one| one == stage);
    let mut skips = Skips::default();
    if wants("lint") {
        lint(&mut skips)?;
    }
    let mut plan = Plan::default();
    if wants("rust") {
        rust(&mut plan, &mut skips)?;
    }
    if wants("python") {
        python(&mut plan, &mut skips)?;
    }
    if wants("web") {
        web(&mut plan, &mut skips)?;
    }
    side_by_side(|| run_all(plan.first), || run_all(plan.meanwhile))?;
    if wants("rust") {
        run_examples()?;
    }
    run_all(plan.last)?;
    for reason in &skips.0 {
        eprintln!("*** SKIPPED {reason} ***");
    }
    eprintln!("\nAll that ran has passed.");
    Ok(())
}

/// The commands that are left to run once each stage has installed and built what it needs.
#[derive(Default)]
struct Plan {
    /// The Rust tests, which often wait and leave a core idle.
    first: Vec<Command>,
    /// These use one core at most, and run beside them.
    meanwhile: Vec<Command>,
    /// Browsers need the whole machine.
    last: Vec<Command>,
}

fn run_all(commands: Vec<Command>) -> Result<()> {
    commands.into_iter().try_for_each(|mut command| run(&mut command))
}

/// Both go on to their end, even if one fails.
fn side_by_side<T>(
    one: impl FnOnce() -> Result<()> + Send,
    other: impl FnOnce() -> Result<T>,
) -> Result<T> {
    thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        one.join().unwrap_or_else(|panic| resume_unwind(panic)).and(other)
    })
}

/// What could not run on this machine. It is repeated at the end, where it is seen.
#[derive(Default)]
struct Skips(Vec<String>);

impl Skips {
    /// Says whether `probe` works. If not, `what` is skipped, which in CI is a failure.
    fn has(&mut self, probe: &str, what: &str) -> Result<bool> {
        if works(probe) {
            return Ok(true);
        }
        let reason = format!("{what}: `{probe}` does not work here");
        ensure!(env::var("CI").as_deref() != Ok("true"), "CI may not skip {reason}");
        self.0.push(reason);
        Ok(false)
    }
}

fn lint(skips: &mut Skips) -> Result<()> {
    if skips.has("cargo fmt --version", "rustfmt")? {
        run(&mut cargo("fmt --all --check"))?;
    }
    let has_clippy = skips.has("cargo clippy --version", "clippy")?;
    let clippy = move || match has_clippy {
        true => run(&mut cargo(&format!("clippy {EVERYTHING} --all-targets -- -D warnings"))),
        false => Ok(()),
    };
    // pip takes over a minute and leaves a core idle, so clippy works meanwhile.
    if let Some(tools) = side_by_side(clippy, || python_tools(skips, "ruff"))? {
        run(Command::new(tools.join("ruff")).args(["check", "--no-cache"]))?;
        run(Command::new(tools.join("ruff")).args(["format", "--no-cache", "--check"]))?;
    }
    check_is_light(&mut cargo("tree --locked -p runstream --edges normal --prefix none"))
}

/// Whoever embeds the library with its default features builds none of the heavy parts.
pub(crate) fn check_is_light(tree: &mut Command) -> Result<()> {
    let tree = String::from_utf8(tree.output()?.stdout)?;
    let has = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    ensure!(has("runstream-agent"), "`cargo tree` listed nothing");
    match ["aws-config", "tokenizers", "libsqlite3-sys", "axum", "tokio-postgres"]
        .into_iter()
        .find(|name| has(name))
    {
        Some(heavy) => bail!("the library's default features build {heavy}"),
        None => Ok(()),
    }
}

fn rust(plan: &mut Plan, skips: &mut Skips) -> Result<()> {
    side_by_side(build_tests, || {
        install_mcp_server(skips)?;
        install_python_mcp_servers(skips)?;
        if skips.has("npm --version", "the benchmark's AI SDK app")? {
            install_packages(Path::new("bench/peers/node"))?;
        }
        Ok(())
    })?;
    let mut test = cargo(&format!("test {EVERYTHING} --no-fail-fast"));
    if let Some(tools) = python_tools(skips, "fuzzing the HTTP API")? {
        test.env("RUNSTREAM_SCHEMATHESIS", tools.join("schemathesis"));
    }
    // Most tests wait on sockets and processes, so more of them fit than there are cores.
    let threads = thread::available_parallelism().map_or(4, |cores| cores.get().max(4));
    test.env("RUST_TEST_THREADS", threads.to_string());
    plan.first.push(test);
    Ok(())
}

/// This builds the binary too. Every stage that needs it takes that one, so nothing is built twice.
fn build_tests() -> Result<()> {
    run(&mut cargo(&format!("test {EVERYTHING} --no-run --quiet")))
}

/// Runs each example that needs no key.
fn run_examples() -> Result<()> {
    for file in fs::read_dir("examples")? {
        let path = file?.path();
        if fs::read_to_string(&path).is_ok_and(|code| code.contains("Script::")) {
            let program = target("debug/examples").join(path.file_stem().unwrap_or_default());
            let output = Command::new(program).output()?;
            ensure!(output.status.success(), "{} failed: {output:?}", path.display());
        }
    }
    Ok(())
}

/// The programs of a virtual environment with the Python tests' packages, if one can be made here.
fn python_tools(skips: &mut Skips, what: &str) -> Result<Option<PathBuf>> {
    if !skips.has("python3 -m ensurepip --version", what)? {
        return Ok(None);
    }
    let lists = [PYTHON_TESTS.into(), PYTHON_APPS.into(), format!("{PYTHON_PACKAGE}/tests")];
    let lists = lists.map(|folder| fs::read(format!("{folder}/requirements.txt")));
    let wanted = lists.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    let folder = target("python");
    make_environment(&folder, &wanted, |list| run(pip_install(&folder).arg("-r").arg(list)))?;
    Ok(Some(folder.join("bin")))
}

/// Makes a virtual environment and has `install` fill it from a file that holds `wanted`, unless
/// it was last made from the same.
fn make_environment(
    folder: &Path,
    wanted: &[u8],
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let (installed, next) = (folder.join("requirements.txt"), folder.join("wanted.txt"));
    if fs::read(&installed).ok().as_deref() != Some(wanted) {
        run(command("python3 -m venv").arg(folder))?;
        fs::write(&next, wanted)?;
        install(&next)?;
        fs::rename(next, installed)?;
    }
    Ok(())
}

fn pip_install(environment: &Path) -> Command {
    let mut pip = Command::new(environment.join("bin/pip"));
    pip.args(["install", "--quiet"]);
    pip
}

/// Old and new releases of Python's `mcp`, each in a folder of one environment that they share.
fn install_python_mcp_servers(skips: &mut Skips) -> Result<()> {
    if !skips.has("python3 -m ensurepip --version", "the tests against Python's MCP servers")? {
        return Ok(());
    }
    let releases = fs::read_to_string(format!("{MCP_SERVERS}/releases.txt"))?;
    let releases: Vec<_> = releases.split_whitespace().collect();
    let shared = fs::read_to_string(format!("{MCP_SERVERS}/requirements.txt"))?;
    let (folder, wanted) = (target("mcp"), format!("{shared}# mcp {}\n", releases.join(" ")));
    make_environment(&folder, wanted.as_bytes(), |list| {
        let options = ["--no-deps", "--no-compile", "--upgrade"];
        run(pip_install(&folder).args(options).arg("-r").arg(list))?;
        releases.iter().try_for_each(|release| {
            let mut pip = pip_install(&folder);
            pip.args(options).arg("--target").arg(folder.join(release));
            run(pip.arg(format!("mcp=={release}")))
        })
    })
}

/// The Python package, on the native module as the Rust tests build it.
fn python(plan: &mut Plan, skips: &mut Skips) -> Result<()> {
    let Some(tools) = python_tools(skips, "the Python package")? else { return Ok(()) };
    install_mcp_server(skips)?;
    run(&mut cargo(&format!("build {EVERYTHING} --lib --tests --quiet")))?;
    let source = env::current_dir()?.join(PYTHON_PACKAGE).join("python");
    let module = source.join("runstream/_native.abi3.so");
    // A process that has the old module loaded would crash if it were written over.
    let _ = fs::remove_file(&module);
    fs::copy(target(&format!("debug/librunstream_python{}", env::consts::DLL_SUFFIX)), module)?;
    for line in ["mypy", "mypy.stubtest runstream._native --concise", "pytest -q -rs"] {
        let mut python = Command::new(tools.join("python"));
        python.arg("-m").args(line.split(' ')).current_dir(PYTHON_PACKAGE);
        python.env("PYTHONPATH", &source).env("MYPYPATH", &source);
        plan.meanwhile.push(python);
    }
    Ok(())
}

fn install_mcp_server(skips: &mut Skips) -> Result<()> {
    if skips.has("npm --version", "the tests against MCP's reference server")? {
        install_packages(Path::new("crates/tools/tests/node"))?;
    }
    Ok(())
}

/// The JavaScript packages and outside clients, whose tests drive the binary.
fn web(plan: &mut Plan, skips: &mut Skips) -> Result<()> {
    build_tests()?;
    let binary = target("debug/runstream");
    let mut npm_test = command("npm test");
    if let Some(tools) = python_tools(skips, "the tests with Python's clients and apps")? {
        npm_test.env("RUNSTREAM_PYTHON", tools.join("python"));
        let mut tests = Command::new(tools.join("python"));
        tests.args(["-B", "-m", "unittest", "discover", "-s", PYTHON_TESTS]);
        tests.env("RUNSTREAM_BIN", &binary);
        plan.meanwhile.push(tests);
    }
    let what = "the linters and tests of the JavaScript packages, which need Node 20.19 and npm";
    let recent_node = "node -e process.exit(+!process.features.require_module)";
    if !skips.has(recent_node, what)? || !skips.has("npm --version", what)? {
        return Ok(());
    }
    install_packages(Path::new("."))?;
    install_mcp_server(skips)?;
    plan.meanwhile.extend(["npm run lint", "npm run typecheck"].map(command));
    skips.has("chromium --version", "the tests in a browser")?;
    skips.has("firefox --version", "the console's tests in Firefox")?;
    npm_test.env("RUNSTREAM_BIN", binary);
    plan.last.push(npm_test);
    Ok(())
}

/// Runs `npm ci` unless what is installed is newer than the lock file.
fn install_packages(folder: &Path) -> Result<()> {
    let changed = |file: &str| fs::metadata(folder.join(file)).and_then(|it| it.modified()).ok();
    if changed("node_modules/.package-lock.json") < changed("package-lock.json") {
        run(command("npm ci --no-audit --no-fund").current_dir(folder))?;
    }
    Ok(())
}
