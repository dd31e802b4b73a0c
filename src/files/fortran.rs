//! Rearranges column-major elements into row-major order.

/// The side of the squares that are moved together, so that both sides stay in cache.
const TILE: usize = 32;

/// Fills `target` from `source`. Both hold the elements of `shape`, of `element_bytes` each.
pub fn to_row_major(shape: &[usize], element_bytes: usize, source: &[u8], target: &mut [u8]) {
    let shape: Vec<usize> = shape.iter().copied().filter(|&length| length != 1).collect();
    match element_bytes {
        1 => reorder(&shape, source, target),
        2 => reorder(&shape, source.as_chunks::<2>().0, target.as_chunks_mut().0),
        4 => reorder(&shape, source.as_chunks::<4>().0, target.as_chunks_mut().0),
        8 => reorder(&shape, source.as_chunks::<8>().0, target.as_chunks_mut().0),
        _ => unreachable!("no element type has {element_bytes} bytes"),
    }
}

/// The first axis is contiguous in the source and the last in the target, so this transposes
/// those two for each position in the axes between.
fn reorder<T: Copy>(shape: &[usize], source: &[T], target: &mut [T]) {
    let (&[rows, ref middle @ .., columns], false) = (shape, source.is_empty()) else {
        return target.copy_from_slice(source);
    };
    let planes: usize = middle.iter().product();
    for target_plane in 0..planes {
        let (mut rest, mut source_plane) = (target_plane, 0);
        for length in middle.iter().rev() {
            source_plane = source_plane * length + rest % length;
            rest /= length;
        }
        for top in (0..rows).step_by(TILE) {
            for left in (0..columns).step_by(TILE) {
                for row in top..rows.min(top + TILE) {
                    for column in left..columns.min(left + TILE) {
                        target[(row * planes + target_plane) * columns + column] =
                            source[(column * planes + source_plane) * rows + row];
                    }
                }
            }
        }
    }
}
