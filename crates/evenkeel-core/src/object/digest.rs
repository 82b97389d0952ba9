//! A digest of JSON that is stored, and so must be the same in every release and on every machine.
//!
//! It is SipHash-1-3 with a zero key. Each value is written as a tag and then its content. Tags,
//! lengths and numbers take eight bytes, least significant first, and a string ends with 0xff.

use std::hash::Hasher;

use serde_json::Value;
use siphasher::sip::SipHasher13;

pub fn of_text(text: &str) -> u64 {
    Digester::default().text(text).finish()
}

#[derive(Default)]
pub(crate) struct Digester(SipHasher13);

impl Digester {
    pub(crate) fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.number(0),
            Value::Bool(flag) => self.number(1).bytes(&[u8::from(*flag)]),
            Value::Number(number) => {
                let whole = number.as_u64().or(number.as_i64().map(i64::cast_unsigned));
                // Adding zero turns -0.0 into 0.0, which it equals.
                let fraction = || (number.as_f64().unwrap_or(0.0) + 0.0).to_bits();
                self.number(2).number(whole.unwrap_or_else(fraction))
            }
            Value::String(text) => self.number(3).text(text),
            Value::Array(items) => {
                items.iter().fold(self.number(4).number(items.len() as u64), Self::value)
            }
            Value::Object(fields) => {
                let begun = self.number(5).number(fields.len() as u64);
                fields
                    .iter()
                    .fold(begun, |digester, (name, field)| digester.text(name).value(field))
            }
        }
    }

    pub(crate) fn optional_text(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            None => self.number(0),
            Some(text) => self.number(1).text(text),
        }
    }

    pub(crate) fn finish(&self) -> u64 {
        self.0.finish()
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes()).bytes(&[0xff])
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.write(bytes);
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Stored digests were made with these values. If they change, every copy looks drifted.
    #[test]
    fn digests_are_those_of_format_1() {
        let value = json!({"b": [null, true, 1, -2, 0.5, -0.0, "é"], "a": {}, "": u64::MAX});
        let digests = [
            Digester::default().value(&value).finish(),
            Digester::default().value(&value).optional_text(None).finish(),
            Digester::default().value(&value).optional_text(Some("script")).finish(),
        ];
        assert_eq!(digests, [3753391751851741164, 6926631931924259390, 5911115936930629441]);
    }
}
