//! One page of a long list. No screen sends the rest.

use maud::{Markup, html};

use super::parts::thousands;
use crate::address::Address;

pub(super) struct Paged<'a, T> {
    pub(super) shown: &'a [T],
    number: usize,
    size: usize,
    total: usize,
}

impl<'a, T> Paged<'a, T> {
    /// Past the end it is the last, since a list may shrink while it is looked at.
    pub(super) fn of(all: &'a [T], size: usize, address: &Address) -> Self {
        let number = address.page.unwrap_or(1).clamp(1, all.len().div_ceil(size).max(1));
        Self {
            shown: all.chunks(size).nth(number - 1).unwrap_or_default(),
            number,
            size,
            total: all.len(),
        }
    }

    pub(super) fn pager(&self, address: &Address) -> Markup {
        let Self { number, size, total, shown } = *self;
        let before = (number - 1) * size;
        html! {
            @if total > size {
                nav.pager aria-label="Pages" {
                    span { (thousands(before + 1)) "–" (thousands(before + shown.len())) " of " (thousands(total)) }
                    @if number > 1 { a.button rel="prev" href=(address.at_page(number - 1)) { "Previous" } }
                    @if before + size < total { a.button rel="next" href=(address.at_page(number + 1)) { "Next" } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_page_number_shows_a_page() {
        for (page, shown) in [(0, &[1, 2][..]), (2, &[3, 4]), (3, &[5]), (usize::MAX, &[5])] {
            let address = Address { page: Some(page), ..Address::default() };
            assert_eq!(Paged::of(&[1, 2, 3, 4, 5], 2, &address).shown, shown);
            assert!(Paged::<u8>::of(&[], 2, &address).shown.is_empty());
        }
    }
}
