//! Counts a model's messages before they are decoded. Two bytes of a file can be a message that takes
//! hundreds in memory.

use kfuse_ir::Result;

use super::malformed;

/// The most messages, and names in nodes.
const MAX_ENTRIES: usize = 1 << 22;
/// How deep subgraphs may nest. Each takes three messages, and the decoder stops at a hundred.
const MAX_DEPTH: usize = 30;

/// The messages of `proto` that hold others.
#[derive(Clone, Copy)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    Port,
    Kind,
    TensorKind,
    Shape,
    Leaf,
}

impl Message {
    /// What the field with this tag decodes to, unless that is about as large as its bytes.
    fn field(self, tag: usize) -> Option<Message> {
        use Message::*;
        Some(match (self, tag) {
            (Model, 7) | (Attribute, 6) => Graph,
            (Graph, 1) => Node,
            (Graph | Attribute, 5) => Tensor,
            (Graph, 11 | 12) => Port,
            (Node, 5) => Attribute,
            (Port, 2) => Kind,
            (Kind, 1) => TensorKind,
            (TensorKind, 2) => Shape,
            (Model, 8) | (Node, 1 | 2) | (Tensor, 13) | (Shape, 1) => Leaf,
            _ => return None,
        })
    }
}

/// Leaves damage for the decoder to find, which gets no further than this.
pub(super) fn check(model: &[u8]) -> Result<()> {
    let (mut open, mut entries) = (vec![(Message::Model, model)], 0);
    while let Some((message, rest)) = open.last_mut() {
        let Some((tag, contents)) = next_field(rest) else {
            open.pop();
            continue;
        };
        let Some(field) = message.field(tag) else { continue };
        entries += 1;
        if !matches!(field, Message::Leaf) {
            open.push((field, contents));
        }
        if entries > MAX_ENTRIES {
            return Err(malformed(format!(
                "its nodes, tensors, attributes and names are beyond the limit of {MAX_ENTRIES}"
            )));
        } else if matches!(field, Message::Graph) && open.len() / 3 > MAX_DEPTH {
            return Err(malformed(format!(
                "its subgraphs are nested beyond the limit of {MAX_DEPTH}"
            )));
        }
    }
    Ok(())
}

/// The tag and the contents of the next field that has a length. The start and the end of a group
/// are passed over, so what is in one counts too.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
    let varint = |rest: &mut &[u8]| prost::decode_length_delimiter(rest).ok();
    loop {
        let key = varint(rest)?;
        let length = match key & 7 {
            0 => rest.iter().position(|byte| byte & 0x80 == 0)? + 1,
            1 => 8,
            2 => varint(rest)?,
            5 => 4,
            _ => 0,
        };
        let contents = rest.split_off(..length)?;
        if key & 7 == 2 {
            return Some((key >> 3, contents));
        }
    }
}
