//! Maps the local category codes of chunks to those of a batch, and those to the final codes.

use foldhash::HashMap;
use shardmill_core::Result;

use crate::categories::{Categories, OutputColumn, check_category_count};

/// For each categorical column, the new code of each old code.
pub type CodeMappings = Vec<(OutputColumn, Vec<f64>)>;

/// For each categorical column, the provisional codes: categories in the order of their arrival.
pub struct CategoryCodes(Vec<(OutputColumn, HashMap<String, usize>)>);

impl CategoryCodes {
    pub fn new(columns: Vec<OutputColumn>) -> Self {
        Self(columns.into_iter().map(|column| (column, HashMap::default())).collect())
    }

    /// Adds a chunk's categories, and maps its local codes to provisional ones.
    pub fn add(&mut self, chunk_categories: &[Vec<String>]) -> Result<CodeMappings> {
        let mut mappings = Vec::new();
        for ((column, codes), categories) in self.0.iter_mut().zip(chunk_categories) {
            let get_code = |category: &String| {
                codes.get(category).copied().unwrap_or_else(|| {
                    codes.insert(category.clone(), codes.len());
                    codes.len() - 1
                }) as f64
            };
            mappings.push((*column, categories.iter().map(get_code).collect()));
            check_category_count(codes.len())?;
        }
        Ok(mappings)
    }

    /// The sorted vocabularies of the categories that were added.
    pub fn build_vocabularies(&self) -> Vec<Categories> {
        let build = |(column, codes): &(OutputColumn, HashMap<String, usize>)| {
            let mut categories = Vec::from_iter(codes.keys().cloned());
            categories.sort_unstable();
            Categories::new(*column, categories)
        };
        self.0.iter().map(build).collect()
    }

    /// Maps provisional codes to those of `vocabularies`. An unknown category becomes NaN.
    pub fn map_to(&self, vocabularies: &[Categories]) -> CodeMappings {
        let columns = self.0.iter().zip(vocabularies);
        let mappings = columns.map(|((column, codes), vocabulary)| {
            let mut mapping = vec![f64::NAN; codes.len()];
            for (category, &code) in codes {
                mapping[code] = vocabulary.find_code(category).map_or(f64::NAN, |code| code as f64);
            }
            (*column, mapping)
        });
        mappings.collect()
    }
}
