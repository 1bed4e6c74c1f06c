//! JSON Schema's patterns are JavaScript's with the `u` flag. People write them without it, where
//! much more is allowed (ECMA-262, annex B), and generators such as zod copy them as they are.

/// The characters that need a backslash to stand for themselves.
const SYNTAX: &str = r"^$\.*+?()[]{}|/";
/// Escapes that stand for a set of characters, and so cannot be an end of a range.
const SETS: [&str; 8] = [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W", r"\p", r"\P"];

/// The pattern in the strict syntax, with the same meaning. A strict one comes back unchanged.
pub(super) fn strict(pattern: &str) -> String {
    let (mut strict, mut rest) = (String::with_capacity(pattern.len()), pattern);
    while let Some(first) = take(&mut rest) {
        match first {
            '\\' => strict += &escape(&mut rest, false),
            '[' => strict += &class(&mut rest),
            '{' if let Some(counts) = counts(rest) => {
                strict.extend(["{", counts, "}"]);
                rest = &rest[counts.len() + 1..];
            }
            '{' | '}' | ']' => strict.extend(['\\', first]),
            _ => strict.push(first),
        }
    }
    strict
}

fn take(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let first = chars.next();
    *rest = chars.as_str();
    first
}

/// What is between the braces, if they are a quantifier. Other braces are plain text.
fn counts(rest: &str) -> Option<&str> {
    let counts = &rest[..rest.find(|c: char| !c.is_ascii_digit() && c != ',')?];
    let is_quantifier = rest[counts.len()..].starts_with('}')
        && counts.starts_with(|c: char| c.is_ascii_digit())
        && counts.matches(',').count() < 2;
    is_quantifier.then_some(counts)
}

fn hex(text: &str, digits: usize) -> Option<u16> {
    let digits = text.get(..digits).filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    u16::from_str_radix(digits, 16).ok()
}

/// The character of `\uD83D\uDE00`, given what follows the first `\u`.
fn surrogate_pair(rest: &str) -> Option<char> {
    let units = [hex(rest, 4)?, hex(rest[4..].strip_prefix(r"\u")?, 4)?];
    char::decode_utf16(units).next()?.ok().filter(|whole| whole.len_utf16() == 2)
}

/// Reads what follows a backslash.
fn escape(rest: &mut &str, in_class: bool) -> String {
    let Some(name) = take(rest) else { return r"\".into() };
    let is_kept = match name {
        'u' if let Some(whole) = surrogate_pair(rest) => {
            *rest = &rest[r"D83D\uDE00".len()..];
            return whole.into();
        }
        'p' | 'P' | 'u' | 'x' if rest.starts_with('{') => {
            let (braces, after) = rest.split_at(rest.find('}').map_or(rest.len(), |end| end + 1));
            *rest = after;
            return format!(r"\{name}{braces}");
        }
        // Python's and Ruby's anchors, which nobody writes to mean a letter.
        'A' if !in_class => return "^".into(),
        'Z' | 'z' if !in_class => return "$".into(),
        'u' => hex(rest, 4).is_some(),
        'x' => hex(rest, 2).is_some(),
        '-' => in_class,
        _ => name.is_ascii_digit() || SYNTAX.contains(name) || "bBcdDfknpPrsStvwW".contains(name),
    };
    if is_kept { format!(r"\{name}") } else { name.into() }
}

/// Reads what follows a `[`.
fn class(rest: &mut &str) -> String {
    let is_negated = rest.starts_with('^');
    *rest = &rest[usize::from(is_negated)..];
    let mut class = String::from(if is_negated { "[^" } else { "[" });
    if let Some(after) = rest.strip_prefix(']') {
        *rest = after;
        if !closes_a_class(after) {
            return if is_negated { r"[\s\S]" } else { r"[^\s\S]" }.into();
        }
        class += r"\]";
    }
    let (is_set, first) = (|text: &str| SETS.iter().any(|it| text.starts_with(it)), class.len());
    let mut follows_set = false;
    while let Some(next) = take(rest) {
        let is_inside = class.len() > first && !rest.starts_with(']');
        let item = match next {
            ']' => return class + "]",
            '\\' => escape(rest, true),
            '-' if is_inside && (follows_set || is_set(rest)) => r"\-".into(),
            _ => next.into(),
        };
        follows_set = is_set(&item);
        class += &item;
    }
    class
}

/// In JavaScript `[^]` is any character. Elsewhere it begins `[^]]`, any character but `]`.
fn closes_a_class(mut rest: &str) -> bool {
    if rest.starts_with("[]") {
        return true;
    }
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' => drop(take(&mut rest)),
            '[' | ']' => return next == ']',
            _ => {}
        }
    }
    false
}
