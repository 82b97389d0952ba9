//! Lua's patterns, matched within a budget.
//!
//! Lua's own matcher cannot be interrupted, and a long pattern overflows its stack.

use std::ops::Range;

use mlua::{Error, Result};

use crate::lua::budget::Budget;

const MAX_DEPTH: usize = 200;
const MAX_CAPTURES: usize = 32;
const STEPS_PER_CHECK: usize = 1000;

pub(crate) struct Match {
    pub(crate) span: Range<usize>,
    pub(crate) captures: Vec<Capture>,
}

#[derive(Clone)]
pub(crate) enum Capture {
    Open(usize),
    Text(Range<usize>),
    Position(usize),
}

pub(crate) struct Search<'a> {
    text: &'a [u8],
    pattern: &'a [u8],
    budget: &'a Budget,
    unpaid_steps: usize,
    captures: Vec<Capture>,
}

impl<'a> Search<'a> {
    pub(crate) fn new(text: &'a [u8], pattern: &'a [u8], budget: &'a Budget) -> Self {
        Self { text, pattern, budget, unpaid_steps: 0, captures: Vec::new() }
    }

    /// The first match at or after `from`, or only at `from` if the pattern begins with `^`.
    pub(crate) fn first(&mut self, from: usize) -> Result<Option<Match>> {
        match self.pattern {
            [b'^', rest @ ..] => self.at(from, rest),
            _ => self.anywhere(from),
        }
    }

    pub(crate) fn anywhere(&mut self, from: usize) -> Result<Option<Match>> {
        let mut attempts = (from..=self.text.len()).map(|start| self.at(start, self.pattern));
        attempts.find_map(Result::transpose).transpose()
    }

    /// Takes the pattern for plain text.
    pub(crate) fn literally(&mut self, from: usize) -> Result<Option<Match>> {
        for start in from..=self.text.len() {
            if let Some(end) = self.literal(start, self.pattern)? {
                return Ok(Some(Match { span: start..end, captures: Vec::new() }));
            }
        }
        Ok(None)
    }

    fn at(&mut self, start: usize, pattern: &[u8]) -> Result<Option<Match>> {
        let end = self.matches(start, pattern, 0)?;
        Ok(end.map(|end| Match { span: start..end, captures: std::mem::take(&mut self.captures) }))
    }

    /// Where `pattern` ends if it matches at `at`. A failure leaves the captures as they were.
    fn matches(
        &mut self,
        mut at: usize,
        mut pattern: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        if depth > MAX_DEPTH {
            return Err(Error::runtime("pattern too complex"));
        }
        loop {
            self.spend(1)?;
            let (end, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.open(Capture::Position(at), at, rest, depth);
                }
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest, depth),
                [b')', rest @ ..] => return self.close(at, rest, depth),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'b', ..] => return Err(Error::runtime("unbalanced pattern")),
                [b'%', b'f', rest @ ..] => {
                    let (set, rest) = split_class(rest)?;
                    (self.is_frontier(at, set)?.then_some(at), rest)
                }
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.again(at, digit - b'0')?, rest),
                _ => match split_class(pattern)? {
                    (class, [times @ (b'*' | b'+' | b'?'), rest @ ..]) => {
                        return self.longest(at, (class, *times), rest, depth);
                    }
                    (class, [b'-', rest @ ..]) => return self.shortest(at, class, rest, depth),
                    (class, rest) => (self.has(at, class)?.then_some(at + 1), rest),
                },
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, rest);
        }
    }

    fn longest(
        &mut self,
        at: usize,
        (class, times): (&[u8], u8),
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        let (fewest, most) =
            (usize::from(times == b'+'), if times == b'?' { 1 } else { usize::MAX });
        let mut count = 0;
        while count < most && self.has(at + count, class)? {
            count += 1;
        }
        let mut attempts = (fewest..=count).rev().map(|n| self.matches(at + n, rest, depth + 1));
        attempts.find_map(Result::transpose).transpose()
    }

    fn shortest(
        &mut self,
        mut at: usize,
        class: &[u8],
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        loop {
            let end = self.matches(at, rest, depth + 1)?;
            if end.is_some() || !self.has(at, class)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(
        &mut self,
        capture: Capture,
        at: usize,
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Error::runtime("too many captures"));
        }
        self.captures.push(capture);
        let end = self.matches(at, rest, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8], depth: usize) -> Result<Option<usize>> {
        let before = self.captures.clone();
        let innermost = self.captures.iter_mut().rev().find_map(|capture| match *capture {
            Capture::Open(start) => Some((capture, start)),
            _ => None,
        });
        let (capture, start) =
            innermost.ok_or_else(|| Error::runtime("invalid pattern capture"))?;
        *capture = Capture::Text(start..at);
        let end = self.matches(at, rest, depth + 1)?;
        if end.is_none() {
            self.captures = before;
        }
        Ok(end)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Result<Option<usize>> {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1;
        for (offset, &byte) in (at + 1..).zip(self.text.get(at + 1..).unwrap_or_default()) {
            self.spend(1)?;
            unclosed += if byte == close { -1 } else { i64::from(byte == open) };
            if unclosed == 0 {
                return Ok(Some(offset + 1));
            }
        }
        Ok(None)
    }

    fn is_frontier(&mut self, at: usize, set: &[u8]) -> Result<bool> {
        if !set.starts_with(b"[") {
            return Err(Error::runtime("missing '[' after '%f' in pattern"));
        }
        self.spend(set.len())?;
        let byte = |at: Option<usize>| at.and_then(|at| self.text.get(at)).copied().unwrap_or(0);
        Ok(!is_in(set, byte(at.checked_sub(1))) && is_in(set, byte(Some(at))))
    }

    /// Matches what capture `number` has matched.
    fn again(&mut self, at: usize, number: u8) -> Result<Option<usize>> {
        match usize::from(number).checked_sub(1).and_then(|index| self.captures.get(index)) {
            Some(Capture::Text(span)) => {
                self.literal(at, self.text.get(span.clone()).unwrap_or_default())
            }
            Some(Capture::Position(_)) => Ok(None),
            Some(Capture::Open(_)) | None => Err(Error::runtime("invalid capture index")),
        }
    }

    fn literal(&mut self, at: usize, wanted: &[u8]) -> Result<Option<usize>> {
        let ahead = self.text.get(at..).unwrap_or_default();
        let same = ahead.iter().zip(wanted).take_while(|(a, b)| a == b).count();
        self.spend(same + 1)?;
        Ok((same == wanted.len()).then_some(at + same))
    }

    fn has(&mut self, at: usize, class: &[u8]) -> Result<bool> {
        self.spend(class.len())?;
        Ok(self.text.get(at).is_some_and(|byte| is_in(class, *byte)))
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.unpaid_steps += steps;
        if self.unpaid_steps < STEPS_PER_CHECK {
            return Ok(());
        }
        self.budget.spend(std::mem::take(&mut self.unpaid_steps))
    }
}

/// Takes one byte, `%x` or `[set]` off the front of a pattern.
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let width = |at: usize| if pattern.get(at) == Some(&b'%') { 2 } else { 1 };
    let mut length = width(0);
    if pattern.starts_with(b"[") {
        length += usize::from(pattern.starts_with(b"[^"));
        // The first member may itself be `]`.
        length += width(length);
        while pattern.get(length).is_some_and(|byte| *byte != b']') {
            length += width(length);
        }
        length += 1;
    }
    pattern.split_at_checked(length).ok_or_else(|| Error::runtime("malformed pattern"))
}

fn is_in(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', name] => is_named(*name, byte),
        [b'[', b'^', members @ .., b']'] => !is_member(members, byte),
        [b'[', members @ .., b']'] => is_member(members, byte),
        _ => class == [byte],
    }
}

fn is_member(mut members: &[u8], byte: u8) -> bool {
    loop {
        let found;
        (found, members) = match members {
            [] => return false,
            [b'%', name, rest @ ..] => (is_named(*name, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if found {
            return true;
        }
    }
}

fn is_named(name: u8, byte: u8) -> bool {
    let is_so = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == b'\x0b',
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    is_so == name.is_ascii_lowercase()
}
