//! The README's first command, with the real starter model.

use crate::support::*;

#[cfg(feature = "local")]
#[test]
fn the_first_command_downloads_a_model_that_reads_a_file_and_answers() {
    let repository = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let readme = std::fs::read_to_string(format!("{repository}/README.md")).unwrap();
    let line = readme.lines().find_map(|line| line.strip_prefix("cargo run -- ")).unwrap();
    let arguments = shlex::split(line).unwrap();

    // Its home folder is empty, so the model is downloaded.
    let project = Project::new([]);
    let mut command = project.command(&[]);
    let network = ["proxy", "ssl_cert", "hf_endpoint"];
    let is_for_network = |name: &str| network.iter().any(|word| name.to_lowercase().contains(word));
    command.envs(std::env::vars().filter(|(name, _)| is_for_network(name)));
    let ran = command.args(arguments).current_dir(repository).finish().exited(0);
    let ran = ran.complained("tiny starter model").complained("model.safetensors");
    let answer = ran.complained("✓ read_file examples/plan.txt").stdout;

    let offline = command.arg("--json").env("HF_HUB_OFFLINE", "1").finish().exited(0);
    let plan = std::fs::read_to_string(format!("{repository}/examples/plan.txt")).unwrap();
    assert_eq!(offline.first("tool_completed", "/output"), plan);
    assert!(offline.each("text_delta", "/text").as_array().unwrap().len() > 3, "token by token");
    assert_eq!(offline.first("run_completed", "/output"), answer);
    let words = plan.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 4);
    assert!(words.filter(|word| answer.contains(word)).count() >= 2, "{answer}");
}

#[cfg(not(feature = "local"))]
#[test]
fn without_the_embedded_model_the_error_says_what_to_set() {
    Project::new([]).command(&["run", "Go"]).finish().exited(2).complained("RUNSTREAM_MODEL");
}
