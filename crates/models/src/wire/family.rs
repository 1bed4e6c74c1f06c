/// A major and a minor version.
pub(crate) type Version = (u8, u8);

/// What a model's name says about the settings that it takes. A version newer than any known is
/// treated as the newest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Claude(Version),
    Gpt(Version),
    /// OpenAI's o1, o3 and o4.
    OSeries,
    Gemini(Version),
    Other,
}

impl Family {
    pub(crate) fn of(model: &str) -> Self {
        let name = model.rsplit('/').next().unwrap_or(model).to_ascii_lowercase();
        let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        if let Some((_, rest)) = name.split_once("claude-") {
            Self::Claude(version(rest, &['-', '.']).unwrap_or((5, 0)))
        } else if let Some(rest) = name.strip_prefix("gemini-") {
            Self::Gemini(version(rest, &['.']).unwrap_or((3, 0)))
        } else if let Some(rest) = name.strip_prefix("gpt-").filter(|rest| starts_with_digit(rest))
        {
            // Azure spells 3.5 as 35.
            version(&rest.replace("35-", "3.5-"), &['.']).map_or(Self::Other, Self::Gpt)
        } else if matches!(name.split('-').next(), Some("o1" | "o3" | "o4")) {
            Self::OSeries
        } else {
            Self::Other
        }
    }
}

/// The first number, and one that follows it after a separator. Dates are too long to count.
fn version(name: &str, separators: &[char]) -> Option<Version> {
    fn number(text: &str) -> Option<(u8, &str)> {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        Some((text[..digits].parse().ok().filter(|_| digits <= 2)?, &text[digits..]))
    }
    let (major, rest) = number(name.trim_start_matches(|c: char| !c.is_ascii_digit()))?;
    Some((major, rest.strip_prefix(separators).and_then(number).map_or(0, |(minor, _)| minor)))
}
