use std::ops::Range;

/// A list of row numbers for each row of another matrix: the keys that a query sees, or the choices of a decision.
#[derive(Clone, Debug, Default)]
pub struct Lists {
    items: Vec<u32>,
    ends: Vec<usize>,
}

impl Lists {
    /// Appends a list.
    pub fn push(&mut self, list: impl IntoIterator<Item = usize>) {
        self.items.extend(list.into_iter().map(|item| item as u32));
        self.ends.push(self.items.len());
    }

    /// Where list `index` lies among the items of all lists.
    pub fn range(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[index]
    }

    /// The number of items in all lists.
    pub fn total(&self) -> usize {
        self.items.len()
    }

    /// Each list with its [`range`](Self::range).
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u32], Range<usize>)> {
        (0..self.ends.len()).map(|index| (&self.items[self.range(index)], self.range(index)))
    }

    pub(crate) fn select(&self, indices: &[usize]) -> Self {
        let mut selected = Self::default();
        for &index in indices {
            selected.push(self.items[self.range(index)].iter().map(|&item| item as usize));
        }
        selected
    }
}
