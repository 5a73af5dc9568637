//! Erases what the arithmetic leaves in the heap, the stack and the registers.
//!
//! To examine whether your crate erases by itself, delete this file and its uses in lib.rs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::asm;

/// How much stack to erase. It must cover the arithmetic: `ctexp eval` reports secrets left deeper.
const STACK_BYTES: usize = 8192;

struct Erasing;

#[global_allocator]
static ALLOCATOR: Erasing = Erasing;

unsafe impl GlobalAlloc for Erasing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        block.write_bytes(0, layout.size());
        // Without a reader, the optimiser would drop those stores.
        asm!("/* {0} */", in(reg) block, options(nostack));
        System.dealloc(block, layout);
    }
}

#[inline(never)]
fn in_own_frame(work: impl FnOnce()) {
    work();
}

/// Runs `work`, then zeroes the stack that it used and the registers that a call may change.
pub fn after(work: impl FnOnce()) {
    in_own_frame(work);
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!(
            "mov rdx, rsp",
            "2: push 0",
            "dec ecx",
            "jnz 2b",
            "mov rsp, rdx",
            r".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; pxor xmm\n, xmm\n; .endr",
            r".irp r,eax,ecx,edx,esi,edi,r8d,r9d,r10d,r11d; xor \r, \r; .endr",
            "cmp eax, 0",
            in("rcx") STACK_BYTES / 8,
            clobber_abi("C"),
        );
    }
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!(
            "mov x1, sp",
            "2: stp xzr, xzr, [sp, #-16]!",
            "subs x0, x0, #1",
            "b.ne 2b",
            "mov sp, x1",
            ".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            r"movi v\n\().2d, #0",
            ".endr",
            r".irp n,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18; mov x\n, #0; .endr",
            in("x0") STACK_BYTES / 16,
            clobber_abi("C"),
        );
    }
}
