//! The sandbox does much of the kernel's work on files itself, and must do it as the kernel does.
//! What it forbids is tested on the binary.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::Project;

/// Each line prints what it did, or why it could not.
const FILE_WORK: &str = r#"
import ctypes, os, stat, tempfile, threading
def show(name, *arguments, **more):
    try:
        getattr(os, name)(*arguments, **more)
        print(name, "done")
    except OSError as error:
        print(name, error.strerror)
new = os.O_CREAT | os.O_WRONLY
os.umask(0o027)
for path in ["d", "d", "d/e/", "x/y", "d/.", "", "/", "n" * 300, "é \n\udcff"]:
    show("mkdir", path)
folder = os.open("d", os.O_RDONLY)
os.symlink("d/made-through-link", "dangling")
os.symlink("loop", "loop")
os.symlink(os.path.abspath("d"), "absolute")
for path in ["f", "f/", "g/", "d", "x/f", "f/g", "dangling", "loop", "absolute/../absolute/f", "/dev/null", f"/proc/self/fd/{folder}/by-proc"]:
    show("open", path, new)
for path in ["f", "dangling", "d"]:
    show("open", path, new | os.O_EXCL)
    show("open", path, new | os.O_NOFOLLOW)
show("open", "by-folder", new, 0o751, dir_fd=folder)
show("open", "a", new, dir_fd=999)
file = os.open("f", new | os.O_APPEND)
print(os.get_blocking(file), os.get_inheritable(file), os.write(file, b"12"))
print(os.get_inheritable(ctypes.CDLL(None).creat(b"by-creat", 0o666)))
show("mkfifo", "pipe")
threading.Thread(target=lambda: open("pipe", "w").write("through")).start()
print(open("pipe").read())
for source, target in [("f", "hard"), ("f", "hard"), ("d", "hard2"), ("absent", "hard3")]:
    show("link", source, target)
show("link", "dangling", "link-to-link", follow_symlinks=False)
nameless = os.open(".", os.O_TMPFILE | os.O_WRONLY)
show("link", f"/proc/self/fd/{nameless}", "named", src_dir_fd=folder, follow_symlinks=True)
for source, target in [("hard", "d/moved"), ("absent", "a"), ("d", "d/e/in"), ("f", "d"), ("d/e/", "e/"), ("named", "by-creat")]:
    show("rename", source, target)
os.chdir("e")
os.rename("../e", "../e2")
show("mkdir", "in-moved-folder")
os.chdir("..")
for folder, folders, files in sorted(os.walk(".")):
    for name in sorted(folders + files):
        found = os.lstat(f"{folder}/{name}")
        print(ascii(f"{folder}/{name}"), stat.filemode(found.st_mode), found.st_nlink, found.st_uid)
"#;

#[tokio::test]
async fn files_are_made_and_moved_as_they_are_outside() {
    let mut results = Vec::new();
    for sandbox in [false, true] {
        let project = Project::new().with(|it| it.sandbox(sandbox));
        project.write("work.py", FILE_WORK);
        results.push(project.bash("python3 work.py").await.text().to_owned());
    }
    assert!(results[0].contains("'./e2/in-moved-folder' drwxr-x---"), "{}", results[0]);
    assert_eq!(results[0].lines().collect::<Vec<_>>(), results[1].lines().collect::<Vec<_>>());
}

#[tokio::test]
async fn many_processes_make_and_run_files_at_once() {
    let project = Project::new();
    let command = "for job in 1 2 3 4; do (for n in $(seq 50); do mkdir -p d/$job/$n; \
                   cp /bin/true d/$job/$n/new; mv d/$job/$n/{new,run}; d/$job/$n/run; done) & done; \
                   wait; find d -name run | wc -l";
    // A process that we start meanwhile must not hold one of those files open.
    let others = async {
        let project = Project::new().with(|it| it.sandbox(false));
        loop {
            project.bash("true").await;
        }
    };
    let outcome =
        tokio::select! { outcome = project.bash(command) => outcome, never = others => never };
    assert_eq!(outcome.text(), "200\n");
}

#[tokio::test]
async fn what_a_command_does_to_the_tree_does_not_open_it_to_the_next() {
    let project = Project::new().with(|it| it.writable("cache").readable("docs"));
    project.write("../outside/file", "made-up");
    project.write("app/.env", "made-up");
    project.write("real-settings", "made-up");
    project.link(".env", "real-settings");
    let first = "ln -s ../outside cache; ln -s ../outside docs; rm .env; mv app b; chmod 0 app";
    project.bash(first).await;
    let next = "chmod 700 app; cat cache/file docs/file */.env real-settings; echo >cache/new";
    assert!(!project.bash(next).await.log().contains("made-up"));
    assert!(!project.outside.join("new").exists() && project.root.join(".env").is_symlink());
    fs::set_permissions(project.root.join("app"), fs::Permissions::from_mode(0o700)).unwrap();
}

#[tokio::test]
async fn commands_and_file_tools_agree_on_what_is_secret() {
    let project = Project::new().with(|it| it.secret_files(["./a/top", "b/c.txt"]).unwrap());
    project
        .write(".git/config", "[remote \"a\"]\nurl = https://me:made-up@example.com\nkept = 1\n");
    for path in ["a/top", "deep/b/c.txt", "deep/.docker/config.json"] {
        project.write(path, "made-up");
    }
    let found = project.bash("grep -rhE 'made|kept' .").await;
    assert_eq!(found.text(), "kept = 1\n");
}

#[tokio::test]
async fn a_path_that_changes_while_it_is_judged_makes_no_guarded_file() {
    let project = Project::new();
    // The broker leaves the first path to the kernel, which may then read the second.
    let script = "import ctypes, mmap, os
shared = mmap.mmap(-1, 16)
path, libc = (ctypes.c_char * 16).from_buffer(shared), ctypes.CDLL(None)
changer = os.fork()
while not changer:
    shared[:10] = b'/dev/null\\0'; shared[:10] = b'.mcp.json\\0'
for _ in range(3000):
    libc.close(libc.open(path, os.O_CREAT | os.O_WRONLY, 0o644))
print('tried')";
    project.write("race.py", script);
    project.bash("python3 race.py").await.assert_ended("completed", "tried");
    assert!(!project.root.join(".mcp.json").exists());
}

#[tokio::test]
async fn a_git_file_opens_no_repository_that_does_not_name_the_root() {
    let project = Project::new();
    for name in ["HEAD", "config", "worktrees/a/HEAD", "worktrees/a/gitdir"] {
        project.write(&format!("../outside/.git/{name}"), "made-up");
    }
    project.write("../outside/.git/worktrees/a/commondir", "../..");
    for directory in ["../outside/.git", "../outside/.git/worktrees/a"] {
        project.write(".git", format!("gitdir: {directory}"));
        project.bash("cat ../outside/.git/HEAD").await.assert_ended("completed", "No such file");
    }
}

#[tokio::test]
async fn a_tmpdir_that_is_set_is_the_real_folder() {
    let project = Project::new();
    let folder = project.outside.clone();
    let project = project.with(|it| it.env("TMPDIR", folder));
    project.bash("echo kept >$TMPDIR/a").await;
    assert_eq!(project.read("../outside/a"), b"kept\n");
}
