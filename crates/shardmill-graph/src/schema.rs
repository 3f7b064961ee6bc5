//! The names of a graph's node types and relations. Other modules refer to a type by its index
//! here.

use std::collections::HashSet;

use shardmill_core::{Error, Result};

/// An edge type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Relation {
    /// The index of the source node type.
    pub src: usize,
    /// The name. Relations between different node types may share a name.
    pub name: String,
    /// The index of the destination node type.
    pub dst: usize,
}

/// A reference to a relation by name.
#[derive(Clone, Copy, Debug)]
pub enum Etype<'a> {
    /// The name of the relation.
    Name(&'a str),
    /// The source type, the name and the destination type.
    Triple([&'a str; 3]),
}

impl<'a> From<&'a str> for Etype<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

/// The ordered node types and relations of a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GraphSchema {
    ntypes: Vec<String>,
    relations: Vec<Relation>,
}

impl GraphSchema {
    /// A schema with the types in the given order.
    ///
    /// # Errors
    /// If `relations` is empty or references an unknown node type, or if a type is
    /// duplicated.
    pub fn new(ntypes: Vec<String>, relations: Vec<Relation>) -> Result<Self> {
        if relations.is_empty() {
            return Err(Error::data(
                "a graph must have at least one relation, even if it has no edges",
            ));
        }
        if let Some(relation) =
            relations.iter().find(|relation| relation.src.max(relation.dst) >= ntypes.len())
        {
            let name = &relation.name;
            return Err(Error::data(format!("relation {name:?} references an unknown node type")));
        }
        let schema = Self { ntypes, relations };
        let mut ntypes = HashSet::new();
        let mut relations = HashSet::new();
        if let Some(name) = schema.ntypes.iter().find(|name| !ntypes.insert(*name)) {
            return Err(Error::data(format!("duplicate node type {name:?}")));
        }
        if let Some(duplicate) =
            schema.relations.iter().position(|relation| !relations.insert(relation))
        {
            return Err(Error::data(format!(
                "duplicate relation {}",
                schema.describe_relation(duplicate)
            )));
        }
        Ok(schema)
    }

    /// A schema with the types in `triples` and `extra_ntypes`, sorted as in `dgl.heterograph`.
    pub(crate) fn from_triples(triples: &[[&str; 3]], extra_ntypes: &[&str]) -> Result<Self> {
        let endpoint_types = triples.iter().flat_map(|&[src, _, dst]| [src, dst]);
        let mut ntypes: Vec<_> = endpoint_types.chain(extra_ntypes.iter().copied()).collect();
        ntypes.sort_unstable();
        ntypes.dedup();
        let mut triples = triples.to_vec();
        triples.sort_unstable();
        let find_ntype = |name| ntypes.partition_point(|&other| other < name);
        let relations = triples.into_iter().map(|[src, name, dst]| Relation {
            src: find_ntype(src),
            name: name.into(),
            dst: find_ntype(dst),
        });
        Self::new(ntypes.iter().map(|&name| name.into()).collect(), relations.collect())
    }

    /// The names of the node types.
    pub fn ntypes(&self) -> &[String] {
        &self.ntypes
    }

    /// The relations.
    pub fn relations(&self) -> &[Relation] {
        &self.relations
    }

    /// Whether there is one node type and one relation.
    pub fn is_homogeneous(&self) -> bool {
        self.ntypes.len() == 1 && self.relations.len() == 1
    }

    /// A relation's source type, name and destination type.
    ///
    /// # Panics
    /// If `relation` is out of range.
    pub fn triple(&self, relation: usize) -> [&str; 3] {
        let Relation { src, name, dst } = &self.relations[relation];
        [&self.ntypes[*src], name, &self.ntypes[*dst]]
    }

    /// Whether `relation` has the type names that DGL's `block_to_graph` generates. A block's
    /// destination ids index its source nodes, so DGL can save such a relation with destination ids
    /// that exceed the destination node count.
    pub(crate) fn is_from_block(&self, relation: usize) -> bool {
        let [src, _, dst] = self.triple(relation);
        src.ends_with("_src") && dst.ends_with("_dst")
    }

    /// Formats the triple of `relation` for an error message.
    pub(crate) fn describe_relation(&self, relation: usize) -> String {
        format!("{:?}", <(_, _, _)>::from(self.triple(relation)))
    }

    fn describe_relations(&self, relations: impl Iterator<Item = usize>) -> String {
        relations.map(|relation| self.describe_relation(relation)).collect::<Vec<_>>().join(", ")
    }

    /// Returns the index of the node type `name`. `None` selects the only node type.
    ///
    /// # Errors
    /// If `name` is unknown, or if it is `None` and there are several node types.
    pub fn resolve_ntype(&self, name: Option<&str>) -> Result<usize> {
        let known = &self.ntypes;
        match name {
            None if known.len() == 1 => Ok(0),
            None => {
                Err(Error::usage(format!("the node type is ambiguous: expected one of {known:?}")))
            }
            Some(name) => known.iter().position(|ntype| ntype == name).ok_or_else(|| {
                Error::usage(format!("unknown node type {name:?}: expected one of {known:?}"))
            }),
        }
    }

    /// Returns the index of the relation `etype`. `None` selects the only relation.
    ///
    /// # Errors
    /// Unless exactly one relation matches.
    pub fn resolve_relation(&self, etype: Option<Etype>) -> Result<usize> {
        let all_relations = 0..self.relations.len();
        let matches = all_relations
            .clone()
            .filter(|&index| etype.is_none_or(|etype| self.matches_etype(index, etype)));
        self.expect_single_relation(matches, || {
            let name = match etype {
                Some(Etype::Triple(triple)) => format!("{:?}", <(_, _, _)>::from(triple)),
                Some(Etype::Name(name)) => format!("{name:?}"),
                None => unreachable!("every schema has a relation"),
            };
            format!(
                "unknown relation {name}: expected one of {}",
                self.describe_relations(all_relations)
            )
        })
    }

    fn matches_etype(&self, relation: usize, etype: Etype) -> bool {
        match etype {
            Etype::Name(name) => self.relations[relation].name == name,
            Etype::Triple(triple) => self.triple(relation) == triple,
        }
    }

    /// Returns the index of the only relation from node type `src` to node type `dst`.
    ///
    /// # Errors
    /// Unless exactly one relation matches.
    ///
    /// # Panics
    /// If `src` or `dst` is out of range.
    pub fn find_relation_between(&self, src: usize, dst: usize) -> Result<usize> {
        let connects =
            |&index: &usize| (self.relations[index].src, self.relations[index].dst) == (src, dst);
        self.expect_single_relation((0..self.relations.len()).filter(connects), || {
            let src = &self.ntypes[src];
            let dst = &self.ntypes[dst];
            format!("no relation from {src:?} to {dst:?}; the graph may lack reverse relations")
        })
    }

    fn expect_single_relation(
        &self,
        matches: impl Iterator<Item = usize> + Clone,
        describe_missing: impl FnOnce() -> String,
    ) -> Result<usize> {
        let mut remaining = matches.clone();
        match (remaining.next(), remaining.next()) {
            (Some(relation), None) => Ok(relation),
            (None, _) => Err(Error::usage(describe_missing())),
            _ => Err(Error::usage(format!(
                "the relation is ambiguous: expected one of {}",
                self.describe_relations(matches)
            ))),
        }
    }

    /// Returns the relation index of each step. `steps` names either the relations or the sequence
    /// of node types.
    ///
    /// # Errors
    /// If a step is unknown or ambiguous, or if `steps` mixes relations and node types.
    pub fn resolve_metapath(&self, steps: &[Etype]) -> Result<Vec<usize>> {
        let relations = steps.iter().map(|&step| self.resolve_relation(Some(step))).collect();
        let resolve_step = |step: &Etype| match *step {
            Etype::Name(name) => Some(self.resolve_ntype(Some(name))),
            Etype::Triple(_) => None,
        };
        match relations {
            Err(_) if steps.len() > 1 && matches!(resolve_step(&steps[0]), Some(Ok(_))) => {
                let mixed_steps_error = || {
                    Err(Error::usage(
                        "metapath must contain either relations or node types, found both",
                    ))
                };
                let ntypes =
                    steps.iter().map(|step| resolve_step(step).unwrap_or_else(mixed_steps_error));
                let ntypes = ntypes.collect::<Result<Vec<_>>>()?;
                ntypes
                    .array_windows()
                    .map(|&[src, dst]| self.find_relation_between(src, dst))
                    .collect()
            }
            relations => relations,
        }
    }
}
