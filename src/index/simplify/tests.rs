use proptest::prelude::*;

use super::*;
use crate::index::{Bounds, SizeClass};

fn space(n: i64) -> Space {
    Space::new(Arc::new(Bounds::new(&["n".into()], &SizeClass::of(&[n]), &[])))
}

fn value(index: &Index, n: i64, vars: &[i64]) -> i64 {
    index.eval(&|dim| dim.eval(&|_| n), &|var| vars[var.as_u32() as usize])
}

#[test]
fn an_offset_taken_apart_and_put_together_is_itself() {
    let mut space = space(100);
    let shape = [Dim::from(5), "n".into(), 3.into(), 4.into()];
    let offset = Index::from(space.var(Dim::product(&shape)));
    let at = space.unravel(offset.clone(), &shape);
    assert_eq!(space.rejoin(Index::offset(&at, &shape)), offset);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn simplifying_keeps_every_value(
        n in 1..20i64,
        extent in 1..9i64,
        steps in prop::collection::vec((0..8, -9..14i64, 0..3i64), 1..7),
    ) {
        let mut space = space(n);
        let (i, j) = (space.var("n"), space.var(extent));
        let points: Vec<[i64; 2]> = (0..n).flat_map(|i| (0..extent).map(move |j| [i, j])).collect();
        let mut index = space.position(&[i, j]);
        let mut plain: Vec<i64> = points.iter().map(|[i, j]| i * extent + j).collect();
        for (step, number, scale) in steps {
            let (dim, k) = (Dim::from("n") * scale + number, n * scale + number);
            let (by, d) = (Dim::from("n") * scale + number.abs() - scale, (n * scale + number.abs() - scale).max(1));
            index = space.rejoin(match step {
                0 => space.div(&index, &by),
                1 => space.rem(&index, &by),
                2 => space.min(index, dim),
                3 => space.max(index, dim),
                4 => index * number + j,
                5 => index * dim - i,
                6 => space.div(&index, &by) * number + space.rem(&index, &by),
                _ => index + dim,
            });
            for (x, [i, j]) in plain.iter_mut().zip(&points) {
                let (quotient, rest) = (x.div_euclid(d), x.rem_euclid(d));
                *x = [quotient, rest, k.min(*x), k.max(*x), *x * number + j, *x * k - i, quotient * number + rest, *x + k][step as usize];
            }
        }
        let values: Vec<i64> = points.iter().map(|point| value(&index, n, point)).collect();
        prop_assert_eq!(&values, &plain);
        prop_assert!(!space.is_natural(&index) || plain.iter().all(|x| *x >= 0));
        prop_assert!(!space.is_negative(&index) || plain.iter().all(|x| *x < 0));
    }
}
