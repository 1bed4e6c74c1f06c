//! The value of one shell word.

/// Removes quotes and escapes. `None` if the value depends on anything but the text, or if bash
/// would not read the text as exactly one word. File-name wildcards are left as they are.
pub(super) fn literal(word: &str) -> Option<String> {
    let mut value = String::new();
    let mut quote = None;
    let mut in_braces = false;
    let mut characters = word.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => value.push(character),
            (None, '\'' | '"') => quote = Some(character),
            (_, '\\') => match characters.next()? {
                '\n' => {}
                escaped if quote.is_none() || "$`\"\\".contains(escaped) => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            (_, '`') => return None,
            (_, '$') => match (quote, characters.peek()) {
                // `$?` is only ever a number, and the others are a plain dollar sign.
                (_, None | Some('?')) | (Some(_), Some('"' | ' ')) => value.push('$'),
                _ => return None,
            },
            (None, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')') => return None,
            (None, '#') if word.starts_with('#') => return None,
            (None, ',') if in_braces => return None,
            (None, '.') if in_braces && characters.peek() == Some(&'.') => return None,
            _ => {
                in_braces |= quote.is_none() && character == '{';
                value.push(character);
            }
        }
    }
    quote.is_none().then_some(value)
}
