//! A constant-time Montgomery ladder behind ctexp's ABI, in Rust without dependencies.
//!
//!     rustc --edition 2021 --crate-type cdylib -O -g -C panic=abort ladder.rs -o ladder.so
//!     ctexp eval ladder.so
//!
//! ctexp reads the claims from ladder.toml, beside the shared object.

use std::arch::asm;
use std::mem::size_of;
use std::ptr::null;
use std::slice::{from_raw_parts, from_raw_parts_mut};

const MAX_LIMBS: usize = 64; // 4096 bits; larger sizes are declined
type Number = [u64; MAX_LIMBS];

/// An odd modulus of `n` limbs, with R = 2^(64 n).
pub struct Context {
    n: usize,
    negated_inverse: u64,
    modulus: Number,
    one: Number,       // R mod m
    r_squared: Number, // R^2 mod m
}

/// All ones for 1 and zero for 0, hidden from the optimiser, which would turn it into a branch.
fn mask(bit: u64) -> u64 {
    let mut value = bit.wrapping_neg();
    unsafe { asm!("/* {0} */", inout(reg) value, options(pure, nomem, nostack)) };
    value
}

/// Returns the low and high limbs of a * b + c + d.
fn multiply_add(a: u64, b: u64, c: u64, d: u64) -> (u64, u64) {
    let sum = a as u128 * b as u128 + c as u128 + d as u128;
    (sum as u64, (sum >> 64) as u64)
}

impl Context {
    fn swap_if(&self, bit: u64, a: &mut Number, b: &mut Number) {
        let chosen = mask(bit);
        for (x, y) in a.iter_mut().zip(b.iter_mut()).take(self.n) {
            let difference = (*x ^ *y) & chosen;
            *x ^= difference;
            *y ^= difference;
        }
    }

    /// Reduces value + carry * R, which is below 2 m.
    fn reduce_once(&self, mut value: Number, carry: u64) -> Number {
        let (mut difference, mut no_borrow) = ([0; MAX_LIMBS], 1);
        for i in 0..self.n {
            (difference[i], no_borrow) = multiply_add(1, !self.modulus[i], value[i], no_borrow);
        }
        self.swap_if(carry | no_borrow, &mut value, &mut difference);
        value
    }

    fn double(&self, a: &Number) -> Number {
        let (mut sum, mut carry) = ([0; MAX_LIMBS], 0);
        for i in 0..self.n {
            (sum[i], carry) = multiply_add(2, a[i], carry, 0);
        }
        self.reduce_once(sum, carry)
    }

    /// Returns a * b / R mod m, for a and b below m.
    fn multiply(&self, a: &Number, b: &Number) -> Number {
        let (mut t, mut top) = ([0u64; MAX_LIMBS], 0);
        for &digit in &b[..self.n] {
            let (low, mut product_carry) = multiply_add(a[0], digit, t[0], 0);
            let q = low.wrapping_mul(self.negated_inverse);
            let (_, mut carry) = multiply_add(q, self.modulus[0], low, 0);
            for j in 1..self.n {
                let limb;
                (limb, product_carry) = multiply_add(a[j], digit, t[j], product_carry);
                (t[j - 1], carry) = multiply_add(q, self.modulus[j], limb, carry);
            }
            (t[self.n - 1], top) = multiply_add(1, top, product_carry, carry);
        }
        self.reduce_once(t, top)
    }
}

unsafe fn load(limbs: *const u64, n: usize) -> Number {
    let mut number = [0; MAX_LIMBS];
    number[..n].copy_from_slice(from_raw_parts(limbs, n));
    number
}

extern "C" fn context_size(bits: usize) -> usize {
    if bits <= 64 * MAX_LIMBS {
        size_of::<Context>()
    } else {
        0
    }
}

unsafe extern "C" fn prepare(c: &mut Context, modulus: *const u64, bits: usize) -> i32 {
    c.n = (bits + 63) / 64;
    c.modulus = load(modulus, c.n);
    let low = c.modulus[0];
    let newton = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(low.wrapping_mul(x)));
    c.negated_inverse = (0..5).fold(low, newton).wrapping_neg();
    let mut power = [0; MAX_LIMBS];
    power[c.n - 1] = 1 << ((bits - 1) % 64);
    c.one = (bits - 1..64 * c.n).fold(power, |x, _| c.double(&x));
    c.r_squared = (0..64 * c.n).fold(c.one, |x, _| c.double(&x));
    0
}

unsafe extern "C" fn modexp(
    c: &Context,
    result: *mut u64,
    base: *const u64,
    exponent: *const u64,
    exponent_bits: usize,
) -> i32 {
    let (mut low, mut high) = (c.one, c.multiply(&load(base, c.n), &c.r_squared));
    for i in (0..exponent_bits).rev() {
        let bit = *exponent.add(i / 64) >> (i % 64) & 1;
        c.swap_if(bit, &mut low, &mut high);
        (high, low) = (c.multiply(&low, &high), c.multiply(&low, &low));
        c.swap_if(bit, &mut low, &mut high);
    }
    from_raw_parts_mut(result, c.n).copy_from_slice(&c.multiply(&low, &load(&1, 1))[..c.n]);
    0
}

/// `ctexp_impl` of ctexp.h.
#[repr(C)]
pub struct Implementation {
    abi_version: u32,
    lanes: u32,
    context_size: extern "C" fn(usize) -> usize,
    prepare: unsafe extern "C" fn(&mut Context, *const u64, usize) -> i32,
    modexp: unsafe extern "C" fn(&Context, *mut u64, *const u64, *const u64, usize) -> i32,
    release: Option<extern "C" fn(&mut Context)>,
    kernels: *const (),
}

unsafe impl Sync for Implementation {}

#[no_mangle]
pub static ctexp_implementation: Implementation = Implementation {
    abi_version: 1,
    lanes: 1,
    context_size,
    prepare,
    modexp,
    release: None,
    kernels: null(),
};
