//! Skills and `AGENTS.md`, from files as people write them.

use std::fs;

use runstream_agent::{AgentBuilder, Reply, Tool};
use runstream_tools::{Skills, Workspace};
use serde_json::{Value, json};

use crate::support::{Outcome, Project, Trial, savings};

const PDF: &str =
    "---\nname: pdf\ndescription: Fills in forms.\nallowed-tools: bash\n---\nRun the script.\n";

async fn load(
    skills: &Skills,
    rules: fn(AgentBuilder) -> AgentBuilder,
    arguments: Value,
) -> Outcome {
    Trial::new(Reply::new().call("skill", arguments), |it| rules(it.tool(skills.clone())))
        .finish()
        .await
}

fn offer(text: impl AsRef<[u8]>) -> String {
    let project = Project::new();
    project.write("folder/SKILL.md", text);
    match Skills::open(&project.root) {
        Ok(skills) => skills.spec().definition.description.lines().nth(1).unwrap().into(),
        Err(why) => why.to_string(),
    }
}

#[test]
fn front_matter_is_read_as_people_write_and_save_it() {
    for (way, bytes) in savings(PDF) {
        assert_eq!(offer(bytes), "- pdf: Fills in forms.", "{way}");
    }
    for (settings, outcome) in [
        (
            "metadata:\n  name: no\ndescription: >-\n  Two\n  lines.\nname: 'a-1' # Hm",
            "- a-1: Two lines.",
        ),
        ("description: Use when: it's late", "- folder: Use when: it's late"),
        ("name:\u{a0}a\rdescription:\u{a0}Pasted.", "- a: Pasted."),
        ("name: a", "folder/SKILL.md cannot be used: it has no `description`"),
        ("name: a/b\ndescription: x", "its `name` must be"),
        ("name: a\ndescription: 'open", "line 3 is not valid YAML"),
        ("description: x\ndisable-model-invocation: true", "There is no skill"),
    ] {
        let found = offer(format!("---\n{settings}\n---\nBody"));
        assert!(found.contains(outcome), "{settings:?}: {found}");
    }
    assert!(offer("# No front matter").contains("between two lines of `---`"));
}

#[tokio::test]
async fn a_skill_is_loaded_with_its_own_files_and_no_others() {
    let project = Project::new();
    for name in ["pdf/forms/list.md", "pdf/notes.md", "pdf/.env", "other.md"] {
        project.write(name, "Content");
    }
    project.write("pdf/SKILL.md", PDF);
    project.link("pdf/link.md", "../other.md");
    let skills = project.workspace.skills(["."]).unwrap();
    assert!(!skills.spec().definition.description.contains("Run the script"));

    let rules = |it: AgentBuilder| it.deny("read_file(pdf/notes.md)");
    let loaded = load(&skills, rules, json!({"name": "pdf"})).await;
    assert!(loaded.text().ends_with(&format!("Its other files are [\"forms/list.md\"].]\n{PDF}")));
    let read = async |file| load(&skills, rules, json!({"name": "pdf", "file": file})).await;
    assert_eq!(read("forms/list.md").await.text(), "Content");
    for (file, why) in [
        ("../other.md", "outside"),
        ("link.md", "outside"),
        (".env", "keys"),
        ("notes.md", "a rule"),
    ] {
        read(file).await.assert_ended("error", why);
    }
}

#[tokio::test]
async fn the_script_of_a_skill_outside_the_root_runs_only_as_the_rules_allow() {
    let project = Project::new();
    fs::write(project.outside.join("SKILL.md"), PDF).unwrap();
    fs::write(project.outside.join("fill.sh"), "echo filled; touch \"$0.new\"").unwrap();
    let skills = project.workspace.skills([&project.outside]).unwrap();
    let command = json!({"command": format!("sh {}/fill.sh", project.outside.display())});
    let reply = Reply::new().call("skill", json!({"name": "pdf"})).call("bash", command.clone());
    let asked =
        Trial::new(reply, |it| it.tools(project.workspace.tools()).tool(skills)).finish().await;
    assert!(asked.results[1].output.contains("needs approval"));
    assert!(project.call("bash", command).await.text().starts_with("filled\n"));
    assert!(cfg!(not(target_os = "linux")) || !project.outside.join("fill.sh.new").exists());
}

#[test]
fn agents_md_is_read_from_the_top_down_within_a_limit() {
    let project = Project::new();
    fs::write(project.root.with_file_name("AGENTS.md"), "Above").unwrap();
    project.write(".git/HEAD", "");
    project.write("app/web/AGENTS.md", "Nearest");
    project.write("beside/AGENTS.md", "Beside");
    let read = || {
        Workspace::open(project.root.join("app")).unwrap().agents_md(&project.root.join("app/web"))
    };
    for (way, bytes) in savings("Top\nrule\n") {
        project.write("AGENTS.md", bytes);
        let files = format!(
            "<file name={:?}>\nTop\nrule\n</file>\n\n<file name=\"web/AGENTS.md\">\nNearest\n</file>",
            project.root.join("AGENTS.md")
        );
        assert!(read().text.ends_with(&files) && read().files.len() == 2, "{way}");
    }
    project.write("AGENTS.md", "é".repeat(1 << 20));
    let found = read();
    assert!(found.text.len() < 33 << 10 && found.text.contains("Nearest"));
    assert!(found.problems[0].contains("cut short"));
}

#[test]
fn a_link_named_agents_md_leads_only_to_markdown_in_the_repository() {
    let project = Project::new().with(|it| it.secret_files(["keys.md"]).unwrap());
    fs::write(project.outside.join("notes.md"), "Words").unwrap();
    ["CLAUDE.md", "keys.md", ".env", "data.json"]
        .iter()
        .for_each(|name| drop(project.write(name, "Words")));
    for (target, problem) in [
        ("CLAUDE.md", ""),
        ("../outside/notes.md", "leads outside"),
        ("keys.md", "may hold keys"),
        (".env", "may hold keys"),
        ("data.json", "not Markdown"),
    ] {
        project.link("AGENTS.md", target);
        let found = project.workspace.agents_md(&project.root);
        assert_eq!(found.text.contains("Words"), problem.is_empty(), "{target}");
        assert!(found.problems.concat().contains(problem), "{found:?}");
        fs::remove_file(project.root.join("AGENTS.md")).unwrap();
    }
}
