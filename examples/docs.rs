//! Makes every Rust sample in the manual a doctest. A test fails if a page is left out.

#[cfg(test)]
mod manual;

macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {
        $(#[cfg(doctest)] #[doc = include_str!($path)] mod $module {})*

        #[test]
        fn every_page_with_rust_in_it_is_listed() -> std::io::Result<()> {
            for page in std::fs::read_dir("../docs")? {
                let path = page?.path();
                if std::fs::read_to_string(&path).is_ok_and(|text| text.contains("```rust")) {
                    assert!([$($path),*].iter().any(|listed| path.as_os_str() == *listed), "{path:?}");
                }
            }
            Ok(())
        }
    };
}

pages! {
    agents: "../docs/agents.md",
    configuration: "../docs/configuration.md",
    durability: "../docs/durability.md",
    guardrails: "../docs/guardrails.md",
    hooks: "../docs/hooks.md",
    http: "../docs/http.md",
    local_model: "../docs/local-model.md",
    long_runs: "../docs/long-runs.md",
    mcp: "../docs/mcp.md",
    outside_agents: "../docs/outside-agents.md",
    permissions: "../docs/permissions.md",
    provider_tools: "../docs/provider-tools.md",
    providers: "../docs/providers.md",
    server: "../docs/server.md",
    sessions: "../docs/sessions.md",
    structured_output: "../docs/structured-output.md",
    skills: "../docs/skills.md",
    terminal: "../docs/terminal.md",
    tools: "../docs/tools.md",
}
