//! The guard under which raw references exist.

/// Proof that no collection runs for as long as it is borrowed. Every [`ObjectRef`](crate::ObjectRef) outside this
/// crate borrows one, so none can be kept across a collection.
pub struct NoCollection(());

impl NoCollection {
    /// The runtime's safe way to get one is its `no_collection`.
    ///
    /// # Safety
    /// No collection runs while the result, or a reference that was read under it, is in use.
    #[inline(always)]
    pub unsafe fn assumed<'guard>() -> &'guard NoCollection {
        &NoCollection(())
    }
}
