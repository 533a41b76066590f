//! The prompts about a batch of sentences, as a tree of tokens for each sentence. A token attends to its ancestors and
//! its position is its depth, so a branch computes just what it would alone, and a shared prefix is computed once.

use std::collections::HashMap;
use std::iter::successors;
use std::ops::Range;

use candle_core::Tensor;
use slotwise_core::Counts;
use slotwise_method::Sentence;
use slotwise_nn::{Cache, Dropout, Pass, Sequence, Stack, select};

use crate::Result;
use crate::architecture::Encoder;
use crate::network::Network;

/// A token in the forest, and its row in the decoder's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(usize);

#[derive(Clone, Copy)]
struct Node {
    token: u32,
    parent: Option<NodeId>,
    sentence: usize,
}

pub struct Forest<'a> {
    pub network: &'a Network,
    pub sentences: &'a [&'a Sentence],
    pub counts: Counts,
    nodes: Vec<Node>,
    children: HashMap<(NodeId, u32), NodeId>,
    /// Where each sentence's prompts begin.
    roots: Vec<NodeId>,
    /// The number of nodes that have been through the decoder.
    computed: usize,
    cache: Cache,
    /// Each sentence's rows of the encoder's output, or its nodes where the decoder reads it.
    places: Vec<Range<usize>>,
    unit_states: Option<Tensor>,
    /// Set in training, where the forest is computed in one pass.
    dropout: Option<Dropout>,
}

impl<'a> Forest<'a> {
    /// Encodes `sentences`, and makes room for about `rows` nodes.
    pub fn new(
        network: &'a Network,
        sentences: &'a [&'a Sentence],
        rows: usize,
        dropout: Option<Dropout>,
    ) -> Result<Self> {
        let encoded =
            network.encoder.as_ref().map(|encoder| encode(encoder, sentences, dropout)).transpose()?;
        let mut forest = Self {
            network,
            sentences,
            counts: Counts::default(),
            nodes: Vec::new(),
            children: HashMap::new(),
            roots: Vec::new(),
            computed: 0,
            cache: network.decoder.cache(encoded.as_ref().map(|(memory, _)| memory), rows)?,
            places: Vec::new(),
            unit_states: None,
            dropout,
        };
        for (index, sentence) in sentences.iter().enumerate() {
            let (first, [open, close]) = (forest.nodes.len(), &network.quotes);
            let root = if encoded.is_some() {
                network.root.clone()
            } else {
                [&open[..], &sentence.tokens, close].concat()
            };
            let tip = root
                .into_iter()
                .fold(None, |parent, token| Some(forest.push(Node { token, parent, sentence: index })));
            forest.roots.push(tip.expect("a root has tokens"));
            forest.places.push(first..forest.nodes.len());
        }
        if let Some((memory, places)) = encoded {
            forest.places = places;
            forest.unit_states = Some(select(&memory, forest.unit_places(1))?);
        }
        Ok(forest)
    }

    pub fn root(&self, sentence: usize) -> NodeId {
        self.roots[sentence]
    }

    /// The node that is reached by following `from` with `tokens`.
    pub fn extend(&mut self, from: NodeId, tokens: &[u32]) -> NodeId {
        tokens.iter().fold(from, |parent, &token| match self.children.get(&(parent, token)) {
            Some(&child) => child,
            None => {
                let child =
                    self.push(Node { token, parent: Some(parent), sentence: self.nodes[parent.0].sentence });
                self.children.insert((parent, token), child);
                child
            }
        })
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// The first token of every unit, when `skipped` tokens precede each sentence in its place.
    fn unit_places(&self, skipped: usize) -> impl Iterator<Item = usize> {
        let sentences = self.sentences.iter().zip(&self.places);
        sentences.flat_map(move |(sentence, place)| {
            sentence.starts().iter().map(move |at| place.start + skipped + at)
        })
    }

    /// Computes all new nodes. Returns the states of `wanted`, and those of every sentence's units in context.
    pub fn run(&mut self, wanted: &[NodeId]) -> Result<(Tensor, Tensor)> {
        // States are not kept, so a node that is already computed is read through a copy.
        let mut rows: Vec<usize> = Vec::with_capacity(wanted.len());
        for &node in wanted {
            rows.push(if node.0 < self.computed { self.push(self.nodes[node.0]).0 } else { node.0 });
        }
        if self.unit_states.is_none() {
            rows.extend(self.unit_places(self.network.quotes[0].len()));
        }
        let mut read = rows.clone();
        read.sort_unstable();
        read.dedup();

        let (new, mut chunks) = (self.nodes.len() - self.computed, Vec::new());
        let chunk_rows = if self.dropout.is_some() {
            new
        } else {
            new.div_ceil(new.div_ceil(Stack::CHUNK_ROWS)).next_multiple_of(8)
        };
        while self.computed < self.nodes.len() {
            let chunk = self.computed..self.nodes.len().min(self.computed + chunk_rows);
            chunks.push(self.network.decoder.forward(self.pass(chunk.clone(), &read), &mut self.cache)?);
            self.computed = chunk.end;
        }
        self.counts += Counts { prompts: 0, passes: 1, tokens: new as u64 };

        let states = Tensor::cat(&chunks, 0)?;
        let states_of = |rows: &[usize]| {
            select(&states, rows.iter().map(|row| read.partition_point(|other| other < row)))
        };
        let (wanted, units) = rows.split_at(wanted.len());
        let unit_states = self.unit_states.clone().map_or_else(|| states_of(units), Ok)?;
        Ok((states_of(wanted)?, self.unit_states.insert(unit_states).clone()))
    }

    fn pass(&self, chunk: Range<usize>, read: &[usize]) -> Pass {
        let mut pass = Pass { dropout: self.dropout.unwrap_or_default().at(1), ..Pass::default() };
        pass.read = read.iter().filter(|row| chunk.contains(row)).map(|row| row - chunk.start).collect();
        for (index, row) in chunk.enumerate() {
            let Node { token, sentence, .. } = self.nodes[row];
            pass.tokens.push(token);
            pass.own.push(successors(Some(row), |&row| self.nodes[row].parent.map(|parent| parent.0)));
            pass.positions.push(pass.own.range(index).len() - 1);
            pass.memory.push(self.places[sentence].clone());
        }
        pass
    }
}

/// The encoder's states, and each sentence's rows of them.
fn encode(
    encoder: &Encoder<Stack>,
    sentences: &[&Sentence],
    dropout: Option<Dropout>,
) -> Result<(Tensor, Vec<Range<usize>>)> {
    let ([open, close], mut places) = (encoder.brackets, Vec::<Range<usize>>::new());
    let sequences = sentences.iter().map(|sentence| {
        let tokens = [&[open], &sentence.tokens[..], &[close]].concat();
        let first = places.last().map_or(0, |place| place.end);
        places.push(first..first + tokens.len());
        Sequence { read: (0..tokens.len()).collect(), tokens, second: 0 }
    });
    Ok((encoder.stack.encode(sequences, dropout.map(|dropout| dropout.at(0)))?, places))
}
