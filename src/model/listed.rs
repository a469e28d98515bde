//! The objects of one kind, as far as they could be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{ApiResult, Failure};

/// Objects by UID. There may be thousands, so whoever keeps one shares it.
pub type Inventory<T> = Arc<BTreeMap<String, Arc<T>>>;

/// Each kind is read by itself, and fails alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed<T> {
    /// After a failure these are the last that were read, since what cannot be seen has not cleared.
    pub items: Inventory<T>,
    pub failure: Option<Failure>,
    /// The namespaces in which objects were skipped, because they do not decode or are past a limit. `None` is any.
    pub left_out: BTreeMap<Option<String>, Failure>,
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
            left_out: BTreeMap::new(),
        }
    }
}

impl<T> Listed<T> {
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.items.values().map(Arc::as_ref)
    }

    /// Why some may be missing.
    pub fn gap(&self) -> Option<&Failure> {
        self.failure.as_ref().or(self.left_out.values().next())
    }

    /// What is not among them does not exist.
    pub fn is_whole(&self) -> bool {
        self.gap().is_none()
    }

    /// What one tenant writes casts no doubt on another's objects.
    pub fn is_whole_in(&self, namespace: &str) -> bool {
        let has_gap = |place| self.left_out.contains_key(&place);
        self.failure.is_none() && !has_gap(None) && !has_gap(Some(namespace.to_owned()))
    }

    /// For the keeper, which acts on a whole list or on none.
    pub fn whole(&self) -> ApiResult<Inventory<T>> {
        self.gap().cloned().map_or(Ok(self.items.clone()), Err)
    }

    pub fn and(mut self, other: Self) -> Self {
        if !other.items.is_empty() {
            Arc::make_mut(&mut self.items).extend(Arc::unwrap_or_clone(other.items));
        }
        self.failure = self.failure.or(other.failure);
        self.left_out.extend(other.left_out);
        self
    }
}
