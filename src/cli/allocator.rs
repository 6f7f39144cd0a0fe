//! Tunes the C library's allocator.

/// Has glibc give a large block back to the system when it is freed.
///
/// Left alone, glibc raises its threshold for that to the largest block that has been freed, up to 32 MiB, and each
/// thread's arena then keeps the batches of outcomes and the chunks of files that have passed through it.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use libc::{M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, c_int, mallopt};

        const LARGE_BLOCK_BYTES: c_int = 1 << 20;
        // SAFETY: `mallopt` takes no pointer, and no other thread has been started yet.
        unsafe {
            mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
            // Fixing one threshold fixes the other too, by default so low that the heap would shrink and grow often.
            mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES);
        }
    }
}
