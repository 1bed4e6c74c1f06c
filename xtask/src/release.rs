//! `cargo xtask release`: makes what is published, and uses each piece outside the checkout as a
//! newcomer would. The npm tarball is tried by `cargo xtask test`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    shell::{cargo, command, run, target},
    test::check_is_light,
};

const PLAN: &str = "examples/plan.txt";

pub(crate) fn execute() -> Result<()> {
    let status = command("git status --porcelain").output()?;
    ensure!(status.stdout.is_empty(), "commit first: installs from git see only what is committed");
    let outside = tempfile::tempdir()?;
    let repository = format!("file://{}", env::current_dir()?.display());
    fs::create_dir(outside.path().join("examples"))?;
    fs::copy(PLAN, outside.path().join(PLAN))?;
    command_from_git(outside.path(), &repository)?;
    packaged_crates(outside.path())?;
    python_packages(outside.path(), &repository)?;
    eprintln!("\nAll of it works. The crates are in target/package, the wheel in target/wheel.");
    Ok(())
}

/// Dependencies that the checkout has built already are not built again.
fn sharing_builds(mut command: Command, folder: &Path) -> Command {
    command.current_dir(folder).env("CARGO_TARGET_DIR", target(""));
    command.env("RUNSTREAM_CONSOLE", "require");
    command
}

fn command_from_git(outside: &Path, repository: &str) -> Result<()> {
    let mut install = sharing_builds(cargo("install --locked --root from-git --git"), outside);
    run(install.args([repository, "runstream-cli"]))?;
    does_the_main_job(outside, "from-git")
}

fn does_the_main_job(outside: &Path, root: &str) -> Result<()> {
    let mut job = Command::new(outside.join(root).join("bin/runstream"));
    job.args(["run", "--json", &format!("Read {PLAN}")]);
    prints(job.current_dir(outside), fs::read_to_string(PLAN)?.trim())
}

fn prints(command: &mut Command, expected: &str) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let has_it = String::from_utf8_lossy(&output.stdout).contains(expected);
    ensure!(output.status.success() && has_it, "{command:?} did not say {expected:?}: {output:?}");
    Ok(())
}

fn packaged_crates(outside: &Path) -> Result<()> {
    run(&mut command("npm ci --no-audit --no-fund"))?;
    run(&mut command("npm run package --workspace console"))?;
    // Git ignores the built console, which is packaged.
    run(&mut cargo("package --locked --no-verify --allow-dirty"))?;
    let mut patches = "[patch.crates-io]\n".to_owned();
    for archive in files(&target("package"), "crate")? {
        run(command("tar -xzf").arg(&archive).current_dir(outside))?;
        let folder = outside.join(archive.file_stem().unwrap_or_default());
        let name = folder.file_name().and_then(|it| it.to_str()?.rsplit_once('-'));
        let name = name.context("a crate with no version")?.0;
        fs::rename(&folder, outside.join(name))?;
        patches += &format!("{name} = {{ path = {:?} }}\n", outside.join(name));
    }
    fs::write(outside.join("patches.toml"), patches)?;
    let patched = |line: &str, folder: &Path| {
        let mut patched = sharing_builds(cargo(line), folder);
        patched.arg("--config").arg(outside.join("patches.toml"));
        patched
    };
    run(&mut patched("install --path runstream-cli --root from-crates", outside))?;
    does_the_main_job(outside, "from-crates")?;

    let project = outside.join("project");
    run(cargo("new --vcs none").arg(&project))?;
    let manual = fs::read_to_string("docs/agents.md")?;
    let listed = manual.split("[dependencies]\n").nth(1).and_then(|it| it.split("```").next());
    let others = listed.and_then(|it| it.split_once('\n')).context("no dependencies")?.1;
    let manifest = fs::read_to_string(project.join("Cargo.toml"))?;
    fs::write(project.join("Cargo.toml"), format!("{manifest}runstream = \"*\"\n{others}"))?;
    fs::copy("examples/stream.rs", project.join("src/main.rs"))?;
    prints(&mut patched("run --release", &project), "Sunny")?;
    check_is_light(&mut patched("tree --edges normal --prefix none", &project))
}

fn python_packages(outside: &Path, repository: &str) -> Result<()> {
    let manual = fs::read_to_string("docs/python.md")?;
    let samples = manual.split("```python\n").skip(1).filter_map(|it| it.split("```").next());
    fs::write(outside.join("manual.py"), samples.collect::<String>())?;
    let program = |environment: &str, name: &str| -> Result<Command> {
        run(command("python3 -m venv").arg(environment).current_dir(outside))?;
        Ok(sharing_builds(Command::new(outside.join(environment).join("bin").join(name)), outside))
    };
    let _ = fs::remove_dir_all(target("wheel"));
    let mut build = program("builder", "pip")?;
    build.args(["wheel", "--no-deps", "-w"]).arg(target("wheel"));
    run(build.arg(env::current_dir()?.join("sdk/python")))?;
    let wheel = files(&target("wheel"), "whl")?.pop().context("no wheel was built")?;
    let from_git = format!("git+{repository}#subdirectory=sdk/python");
    for (environment, package) in [("by-wheel", wheel.as_os_str()), ("by-git", from_git.as_ref())] {
        run(program(environment, "pip")?.args(["install", "-q"]).arg(package))?;
        // The samples leave stores behind, and a quota in one would refuse the second run.
        let (folder, mut python) = (tempfile::tempdir()?, program(environment, "python")?);
        python.arg(outside.join("manual.py")).current_dir(&folder);
        prints(&mut python, "Tool output: 200 rows")?;
    }
    Ok(())
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = paths.collect::<Result<Vec<_>, _>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    Ok(paths)
}
