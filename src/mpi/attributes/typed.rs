//! Attributes for Rust: a key fixes its values' type, and their `Drop` is the delete callback.

use std::any::Any;
use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Callbacks;
use crate::mpi::Communicator;

type Value = Arc<dyn Any + Send + Sync>;
type Copier = dyn Fn(&Value) -> Option<Value> + Send + Sync;

/// A key, which is its copy callback.
pub(crate) struct Untyped(Box<Copier>);

impl Callbacks for Untyped {
    type Owner = ();
    type Value = Value;
    type Error = Infallible;

    fn copy(&self, (): &(), value: &Value) -> Result<Option<Value>, Infallible> {
        Ok(self.0(value))
    }

    fn delete(&self, (): &(), _: &Value) -> Result<(), Infallible> {
        Ok(())
    }
}

/// Lets a library cache a `T` on any communicator or window. A clone is the same key.
///
/// A communicator lets go of a value when it is replaced or removed, and when the communicator is
/// freed. For [`Mpi::alone`](crate::mpi::Mpi::alone) and then the world, that is at the start of
/// finalizing, newest first, while MPI still works.
///
/// ```
/// use weft::mpi::{AttributeKey, Mpi};
///
/// let depth = AttributeKey::copied_by(|depth: &u32| Some(depth + 1));
/// Mpi::run(|world| {
///     world.set_attribute(&depth, 0);
///     assert_eq!(world.duplicate()?.attribute(&depth).as_deref(), Some(&1));
///     Ok::<(), weft::mpi::Error>(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
pub struct AttributeKey<T>(Arc<Untyped>, PhantomData<fn(T) -> T>);

impl<T: Send + Sync + 'static> AttributeKey<T> {
    /// A key whose values a duplicate does not get.
    pub fn new() -> Self {
        Self::copied_by(|_| None)
    }

    /// A key whose value on a duplicate is what `copy` makes of the original's.
    pub fn copied_by(copy: impl Fn(&T) -> Option<T> + Send + Sync + 'static) -> Self {
        let copy = move |value: &Value| Some(Arc::new(copy(value.downcast_ref()?)?) as Value);
        Self(Arc::new(Untyped(Box::new(copy))), PhantomData)
    }
}

impl<T: Send + Sync + 'static> Default for AttributeKey<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for AttributeKey<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<T> fmt::Debug for AttributeKey<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "AttributeKey<{}>", std::any::type_name::<T>())
    }
}

impl Communicator {
    /// Caches `value` in this process, in place of any other under `key`.
    pub fn set_attribute<T: Send + Sync + 'static>(&self, key: &AttributeKey<T>, value: T) {
        let Ok(()) = self.attributes().set(&(), &key.0, Arc::new(value));
    }

    /// The value under `key`.
    pub fn attribute<T: Send + Sync + 'static>(&self, key: &AttributeKey<T>) -> Option<Arc<T>> {
        self.attributes().get(&key.0)?.downcast().ok()
    }

    /// Takes away the value under `key`.
    pub fn remove_attribute<T: Send + Sync + 'static>(
        &self,
        key: &AttributeKey<T>,
    ) -> Option<Arc<T>> {
        let value = self.attribute(key);
        let Ok(()) = self.attributes().delete(&(), &key.0);
        value
    }

    /// This communicator, with copies of the attributes of the one that it duplicates.
    pub(crate) fn copying_attributes(self, original: &Self) -> Self {
        let Ok(()) = original.attributes().copy_to(&(), self.attributes());
        self
    }

    pub(crate) fn clear_attributes(&self) {
        let Ok(()) = self.attributes().clear(&());
    }
}
