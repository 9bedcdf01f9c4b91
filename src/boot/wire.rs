//! PMI-1's wire format, shared by the client and by the server in `weft run`. Not public API.
//!
//! A message is one line of `name=value` words, the first of them `cmd=...`.

use std::fmt::{self, Display, Write};
use std::str::FromStr;

/// The longest name of a key-value store.
pub const MAX_STORE_NAME: usize = 256;
/// The longest key.
pub const MAX_KEY: usize = 64;
/// The longest value.
pub const MAX_VALUE: usize = 1024;
/// The longest line that either side accepts.
pub const MAX_LINE: usize = 16 * 1024;

/// Set by `weft run` to `DESCRIPTOR:INODE` of the socket in `PMI_FD`, so that a process that
/// inherits the variables without the socket can tell.
pub const SOCKET_IDENTITY: &str = "PMI_WEFT_SOCKET";

/// One request or reply, without its newline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(String);

impl Message {
    /// A message with no fields yet.
    pub fn new(command: &str) -> Self {
        Self(format!("cmd={command}"))
    }

    /// Adds a field. Its value must hold no white space.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        // Writing to a `String` cannot fail.
        let _ = write!(self.0, " {name}={value}");
        self
    }

    /// Takes a received line. One that is not PMI has an empty command.
    pub fn parse(line: &[u8]) -> Self {
        Self(String::from_utf8_lossy(line.trim_ascii()).into_owned())
    }

    /// The bytes to send.
    pub fn to_line(&self) -> Vec<u8> {
        [self.0.as_bytes(), b"\n"].concat()
    }

    /// What the message asks or answers.
    pub fn command(&self) -> &str {
        self.field("cmd").unwrap_or_default()
    }

    /// The value of the first field of this name.
    pub fn field(&self, name: &str) -> Option<&str> {
        let mut words = self.0.split_ascii_whitespace();
        words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    /// The value of a numeric field.
    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.field(name)?.parse().ok()
    }
}

impl Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Writes as `%XX` every byte that some server treats as a separator or an escape.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_graphic() && !b"%=;\\\"'".contains(&byte) {
            escaped.push(char::from(byte));
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

/// Undoes [`escape`].
pub fn unescape(escaped: &str) -> Option<String> {
    let mut pieces = escaped.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn fields_are_found_by_their_whole_name() {
        let message = Message::parse(b"cmd=put  keylen=3 key=a=b value=\r\n");
        assert_eq!(message.command(), "put");
        assert_eq!(message.field("key"), Some("a=b"));
        assert_eq!(message.field("value"), Some(""));
        assert_eq!(message.number("keylen"), Some(3));
        assert_eq!(Message::parse(b"\xff hello").command(), "");
    }

    #[test]
    fn escaping_is_reversible_and_leaves_no_separator() {
        let text: String = ('\0'..='\u{17f}').collect();
        let escaped = escape(&text);
        assert!(!escaped.contains([' ', '\n', '=', ';', '\\']));
        assert_eq!(unescape(&escaped), Some(text));
        assert_eq!(unescape("50%"), None);
    }

    proptest! {
        #![proptest_config(crate::support::seeded::cases(256))]

        #[test]
        fn fields_arrive_as_they_were_sent(fields in btree_map("[a-b_]{1,3}", any::<String>(), 0..6)) {
            let add = |sent: Message, (name, text): (&String, &String)| sent.with(name, escape(text));
            let line = fields.iter().fold(Message::new("put"), add).to_line();
            prop_assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
            let received = Message::parse(&line);
            prop_assert_eq!(received.command(), "put");
            for (name, text) in fields {
                prop_assert_eq!(received.field(&name).and_then(unescape), Some(text));
            }
        }

        #[test]
        fn any_line_parses_to_what_it_would_parse_to_again(line in vec(any::<u8>(), 0..64)) {
            let message = Message::parse(&line);
            prop_assert_eq!(Message::parse(&message.to_line()), message);
        }

        #[test]
        fn unescaping_any_text_never_lengthens_it(text in "[%2Cé+x]{0,8}") {
            prop_assert!(unescape(&text).is_none_or(|plain| plain.len() <= text.len()));
        }
    }
}
