//! The objects of one kind, as far as they could be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{ApiResult, Failure};

/// Objects by UID.
pub type Inventory<T> = Arc<BTreeMap<String, T>>;

/// Each kind is read by itself, and fails alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed<T> {
    /// After a failure these are the last that were read, since what cannot be seen has not cleared.
    pub items: Inventory<T>,
    pub failure: Option<Failure>,
    /// Says how many objects were skipped, because they do not decode or are past a limit.
    pub left_out: Option<Failure>,
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Err(Failure::pending()).into()
    }
}

impl<T> From<ApiResult<Inventory<T>>> for Listed<T> {
    fn from(read: ApiResult<Inventory<T>>) -> Self {
        Self {
            failure: read.as_ref().err().cloned(),
            items: read.unwrap_or_default(),
            left_out: None,
        }
    }
}

impl<T> Listed<T> {
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.items.values()
    }

    /// What is not among them does not exist.
    pub fn is_whole(&self) -> bool {
        self.failure.is_none() && self.left_out.is_none()
    }

    /// For the keeper, which acts on a whole list or on none.
    pub fn whole(&self) -> ApiResult<Inventory<T>> {
        match self.failure.as_ref().or(self.left_out.as_ref()) {
            Some(failure) => Err(failure.clone()),
            None => Ok(self.items.clone()),
        }
    }
}

impl<T: Clone> Listed<T> {
    pub fn and(mut self, other: Self) -> Self {
        if !other.items.is_empty() {
            Arc::make_mut(&mut self.items).extend(Arc::unwrap_or_clone(other.items));
        }
        self.failure = self.failure.or(other.failure);
        self.left_out = self.left_out.or(other.left_out);
        self
    }
}
