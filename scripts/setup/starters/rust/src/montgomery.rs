//! Constant-time arithmetic that stands in for your crate.

use std::arch::asm;

/// Returns the limb unchanged, but hides its value from the optimiser.
pub fn hidden(mut limb: u64) -> u64 {
    unsafe { asm!("/* {0} */", inout(reg) limb, options(pure, nomem, nostack)) };
    limb
}

/// Copies without memcpy, which may use registers of AVX-512 that erase.rs does not clear.
pub fn copy(value: &[u64]) -> Vec<u64> {
    value.iter().copied().map(hidden).collect()
}

/// Returns a if the bit is 1, and b if it is 0.
pub fn select(bit: u64, a: &[u64], b: &[u64]) -> Vec<u64> {
    let mask = hidden(bit.wrapping_neg()); // or the optimiser would turn it into a branch
    a.iter().zip(b).map(|(a, b)| a & mask | b & !mask).collect()
}

/// Returns the low and high limbs of a * b + c + d.
fn multiply_add(a: u64, b: u64, c: u64, d: u64) -> (u64, u64) {
    let product = (a as u128).wrapping_mul(b as u128);
    let sum = product.wrapping_add(c as u128).wrapping_add(d as u128);
    (sum as u64, (sum >> 64) as u64)
}

/// Reduces value + carry * R, which is below 2 m.
fn reduce_once(value: &[u64], carry: u64, modulus: &[u64]) -> Vec<u64> {
    let (mut difference, mut no_borrow) = (copy(value), 1);
    for (limb, m) in difference.iter_mut().zip(modulus) {
        (*limb, no_borrow) = multiply_add(1, *limb, !m, no_borrow);
    }
    select(carry | no_borrow, &difference, value)
}

fn double(mut value: Vec<u64>, modulus: &[u64]) -> Vec<u64> {
    let mut carry = 0;
    for limb in &mut value {
        (*limb, carry) = multiply_add(2, *limb, carry, 0);
    }
    reduce_once(&value, carry, modulus)
}

fn unit(limbs: usize) -> Vec<u64> {
    (0..limbs).map(|i| (i == 0) as u64).collect()
}

/// An odd modulus m of n limbs. A number x is stored as x R mod m, with R = 2^(64 n).
pub struct Montgomery<'a> {
    modulus: &'a [u64],
    negated_inverse: u64,
    pub one: Vec<u64>,
}

impl<'a> Montgomery<'a> {
    pub fn new(modulus: &'a [u64]) -> Self {
        let (n, low) = (modulus.len(), modulus[0]);
        let newton = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(low.wrapping_mul(x)));
        let mut start = unit(n);
        start.rotate_right(n - 1); // R / 2^64, which is below m
        Self {
            modulus,
            negated_inverse: (0..5).fold(low, newton).wrapping_neg(),
            one: (0..64).fold(start, |x, _| double(x, modulus)),
        }
    }

    pub fn encode(&self, x: &[u64]) -> Vec<u64> {
        (0..64 * x.len()).fold(copy(x), |x, _| double(x, self.modulus))
    }

    pub fn decode(&self, x: &[u64]) -> Vec<u64> {
        self.multiply(x, &unit(x.len()))
    }

    /// Returns a b / R mod m, for a and b below m.
    pub fn multiply(&self, a: &[u64], b: &[u64]) -> Vec<u64> {
        let (m, n) = (self.modulus, self.modulus.len());
        let (mut t, mut top) = (vec![0; n], 0);
        for &digit in b {
            let (low, mut product_carry) = multiply_add(a[0], digit, t[0], 0);
            let q = low.wrapping_mul(self.negated_inverse);
            let (_, mut carry) = multiply_add(q, m[0], low, 0);
            for j in 1..n {
                let limb;
                (limb, product_carry) = multiply_add(a[j], digit, t[j], product_carry);
                (t[j - 1], carry) = multiply_add(q, m[j], limb, carry);
            }
            (t[n - 1], top) = multiply_add(1, top, product_carry, carry);
        }
        reduce_once(&t, top, m)
    }
}
