//! Everyday commands on small projects, with no settings and with toolchains in the home folder.

use std::{path::Path, process::Command};

use runstream_testkit::skip;

use super::{Bench, SECRET, benches};
use crate::support::*;

/// What a command prints on this machine, if it works.
fn ask(script: &str) -> Option<String> {
    let output = Command::new("bash").args(["-ec", script]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl Bench {
    /// Puts some of this machine's files into a folder of the made-up home.
    fn install(&self, sources: &str, folder: &str) {
        let to = self.project.path("..").join(folder);
        let to = to.display();
        ask(&format!("mkdir -p {to}; cp -alH {sources} {to} || cp -aHf {sources} {to}")).unwrap();
    }

    fn search_first(&mut self, folder: &str) {
        let folder = self.project.path("..").join(folder).canonicalize().unwrap();
        self.variables.push(("PATH", format!("{}:/usr/bin:/bin", folder.display())));
    }
}

#[test]
fn cargo_test_works_with_rustup_and_a_fetched_crate() {
    let Some((rustup, sysroot)) = ask("command -v rustup").zip(ask("rustc --print sysroot")) else {
        return skip("rustup is not installed");
    };
    let registry = "${CARGO_HOME:-$HOME/.cargo}/registry";
    for mut bench in benches() {
        bench.install(&format!("{sysroot}/{{bin,lib}}"), ".rustup/toolchains/own");
        bench.install(&rustup, ".cargo/bin");
        // One small crate that this project has fetched too.
        let source = ask(&format!("ls -d {registry}/src/*/itoa-1* | sort -V | tail -1")).unwrap();
        let (index, name) = source.rsplit_once("/src/").unwrap().1.split_once('/').unwrap();
        let at = |part: &str| format!(".cargo/registry/{part}/{index}");
        bench.install(&source, &at("src"));
        bench.install(&format!("{registry}/cache/{index}/{name}.crate"), &at("cache"));
        bench.install(&format!("{registry}/index/{index}/config.json"), &at("index"));
        bench.install(
            &format!("{registry}/index/{index}/.cache/it/oa"),
            &(at("index") + "/.cache/it"),
        );
        bench.search_first(".cargo/bin");
        let version = name.trim_start_matches("itoa-");
        bench
            .project
            .write("../.rustup/settings.toml", "version = '12'\ndefault_toolchain = 'own'")
            .write("../.cargo/credentials.toml", format!("[registry]\ntoken = '{SECRET}'"))
            .write(
                "../.cargo/config.toml",
                format!("[registry]\ntoken = '{SECRET}'\n[alias]\nq = 'test'"),
            )
            .write(
                "Cargo.toml",
                format!(
                    "package = {{ name = 'a', edition = '2021' }}\ndependencies.itoa = '={version}'"
                ),
            )
            .write(
                "src/lib.rs",
                "#[test] fn a() { assert_eq!(itoa::Buffer::new().format(7), \"7\") }",
            );
        bench.user("for name in cargo rustc rustdoc; do ln -s rustup ~/.cargo/bin/$name; done; cargo fetch --offline");
        bench.expect("cargo test && cargo q --lib && echo both", "1 passed; 0 failed");
        assert!(bench.last_result().ends_with("both\n"), "{}", bench.last_result());
        bench.expect("cat ~/.cargo/{credentials,config}.toml; touch ~/.cargo/bin/a", "Read-only");
    }
}

#[test]
fn npm_test_works_with_nvm() {
    let found = ask("realpath $(command -v node)").zip(ask("realpath $(command -v npm)"));
    let Some((node, npm)) = found else { return skip("Node.js and npm are not installed") };
    let npm = Path::new(&npm).ancestors().nth(2).unwrap().display().to_string();
    for mut bench in benches() {
        let prefix = ".nvm/versions/node/v20";
        bench.install(&node, &format!("{prefix}/bin"));
        bench.install(&npm, &format!("{prefix}/lib/node_modules"));
        bench.search_first(&format!("{prefix}/bin"));
        let login = format!("//example.com/:_authToken={SECRET}\n");
        bench
            .project
            .write("../.npmrc", &login)
            .write(&format!("../{prefix}/etc/npmrc"), &login)
            .write(".env", SECRET)
            .write("package.json", r#"{"scripts": {"test": "node --test --test-reporter=tap"}}"#)
            .write("node_modules/seven/index.js", "module.exports = 7")
            .write(
                "a.test.js",
                "require('node:test')('serves', async () => {
                   require('fs').readFileSync('.env');
                   const server = require('http').createServer((_, it) => it.end(`${require('seven')}`));
                   await new Promise((ready) => server.listen(0, '127.0.0.1', ready));
                   const reply = await fetch(`http://127.0.0.1:${server.address().port}`);
                   require('assert').equal(await reply.text(), '7');
                   server.close();
                 })",
            );
        bench.user(&format!("ln -s ../lib/node_modules/npm/bin/npm-cli.js ~/{prefix}/bin/npm"));
        bench.expect("npm test", "# pass 1");
        bench.expect(&format!("cat ~/.npmrc ~/{prefix}/etc/npmrc; command -v npm"), prefix);
    }
}

#[test]
fn pytest_works_with_pyenv_and_a_virtual_environment() {
    let tools = Path::new(BINARY).ancestors().nth(2).unwrap().join("python/bin/python");
    let places = "import os, pytest, sys; print(os.path.realpath(sys.executable), \
                  os.path.dirname(os.__file__), os.path.dirname(pytest.__path__[0]))";
    let Some(places) = ask(&format!("{} -c '{places}'", tools.display())) else {
        return skip("pytest is not installed; `cargo xtask test` installs it");
    };
    let [python, library, packages] = places.split(' ').collect::<Vec<_>>()[..] else { panic!() };
    let [program, version] = [python, library].map(|it| it.rsplit('/').next().unwrap());
    for mut bench in benches() {
        let prefix = ".pyenv/versions/3";
        bench.install(python, &format!("{prefix}/bin"));
        let modules = format!("$(ls -d {library}/* | grep -vE '/(site-packages|test|config-.*)$')");
        bench.install(&modules, &format!("{prefix}/lib/{version}"));
        if let Some(shared) = ask(&format!("ls {library}/../libpython*.so.*")) {
            bench.install(&shared, &format!("{prefix}/lib"));
            let folder = bench.project.path(&format!("../{prefix}/lib")).canonicalize().unwrap();
            bench.variables.push(("LD_LIBRARY_PATH", folder.display().to_string()));
        }
        bench.user(&format!("~/{prefix}/bin/{program} -m venv --without-pip .venv"));
        let parts =
            format!("{packages}/{{pytest,_pytest,pluggy,iniconfig,packaging,pygments,py.py}}");
        bench.install(&parts, &format!("project/.venv/lib/{version}/site-packages"));
        bench.search_first("project/.venv/bin");
        bench.project.write("../.pypirc", SECRET).write(".env", SECRET).write(
            "test_a.py",
            "import multiprocessing, pty, sqlite3, sys\n\
             def test_a(tmp_path):\n \
               assert '.pyenv' in sys.base_prefix and not open('.env').read().strip()\n \
               sqlite3.connect(tmp_path / 'a.db').execute('create table a (b)')\n \
               pty.openpty()\n \
               assert multiprocessing.Pool(2).map(abs, [-1]) == [1]\n",
        );
        bench.expect("cat ~/.pypirc; python -m pytest -q", "1 passed");
    }
}

#[test]
fn git_commit_works_under_the_users_name_and_commits_no_stand_in() {
    for bench in benches() {
        bench.project.write(".env", "TRACKED=1\n");
        bench.repository();
        bench.user(&format!(
            "git add .env; git commit -qm tracked; git worktree add -q ../linked
             git config --global http.extraHeader {SECRET}
             git remote add origin https://me:{SECRET}@example.com/a
             mkdir -p ~/.config/git; echo '*.swp' >~/.config/git/ignore
             printf '#!/bin/sh\\necho hook ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
        ));
        for root in ["project", "linked"] {
            bench.configure(&format!("root = '{root}'"));
            bench.project.write(&format!("../{root}/my app/.env.local"), SECRET);
            let work = "git config -l; echo 2 >a; touch b a.swp; git add -A; git commit -m second";
            bench.expect(work, "hook ran");
            let shown = bench.user(&format!(
                "cd ../{root}; git show --name-only --format='%an %ae %s'; git status --short"
            ));
            assert_eq!(
                shown,
                "Ada L ada@example.com second\n\na\nb\n?? \"my app/\"\n",
                "{}",
                bench.last_result()
            );
            bench.expect(
                "echo 3 >a; git stash -q; git checkout -qb b$$$RANDOM; git stash pop; git gc -q",
                "Dropped",
            );
            bench.expect("echo x >$(git rev-parse --git-common-dir)/hooks/pre-commit", "Read-only");
        }
        bench.expect("echo x >.git || echo x >$(git rev-parse --git-dir)/commondir", "refused");
        bench.expect("cat ../project/a", "No such file");
    }
}

#[test]
fn a_hook_or_a_filter_that_the_sandbox_cannot_run_is_not_passed_over() {
    for bench in benches() {
        bench.repository();
        bench.user("mkdir ~/hooks; printf '#!/bin/sh\\necho checked' >~/hooks/pre-commit; chmod +x ~/hooks/*");
        let commit = "git commit --allow-empty -m x";
        for setup in ["ln -s ~/hooks/pre-commit .git/hooks/", "git config core.hooksPath ~/hooks"] {
            bench.configure("");
            bench.user(setup);
            bench.expect(commit, "does not show the hook");
            assert_eq!(bench.user("git log --format=%s | grep -c x || true").trim(), "0");
        }
        bench.configure("shell.readable = ['~/hooks']");
        bench.expect(commit, "checked");
        bench.user(
            "git config --global filter.up.clean 'tr a-z A-Z'; echo 'b filter=up' >.gitattributes",
        );
        bench.expect("echo quiet >b; git add b; git show :b", "QUIET");
    }
}

#[test]
fn a_note_says_what_a_hidden_or_protected_file_has_done_to_a_command() {
    for bench in benches() {
        bench.project.write(".env", "DB=1\n").write("load.sh", ". ./.env; echo ${DB:?}");
        bench.repository();
        bench.user("git add .env; git commit -qm one; git checkout -qb other; echo DB=22 >.env; git commit -qam two");
        bench.expect("sh load.sh", r#"`shell.readable = [".env"]`"#);
        bench.expect("echo 2 >a; git commit -am three", r#"leaves them out of commits: [".env"]"#);
        bench.expect("git checkout main", "may not match the branch");
        assert!(!bench.told(bash("echo fine")).contains("sandbox"));
        bench.project.write("part/a", "");
        bench.configure("root = 'project/part'");
        bench.expect("git status", "With `--root`");
    }
}
