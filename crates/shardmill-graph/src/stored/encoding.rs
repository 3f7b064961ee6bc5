//! The constants of DGL's binary encoding.

use shardmill_core::DType;

/// The magic number at the start of each structure within a file.
pub mod magic {
    pub const ARRAY: u64 = 0xDD5E_40F0_96B4_A13F;
    pub const CSR: u64 = 0xDD6C_D312_05DF_F127;
    pub const COO: u64 = 0xDD61_FFD3_05DF_F127;
    /// The graph whose nodes are node types and whose edges are relations.
    pub const METAGRAPH: u64 = 0xDD3C_5FFE_2004_6ABF;
    pub const GRAPH: u64 = 0xDD58_9FBE_3522_4ABF;
    pub const RELATION: u64 = 0xDD2E_60F0_F6B4_A127;
}

/// Values for the second `u64` of an array header, which DGL writes as 0 and ignores. DGL stores
/// booleans as `uint8`; these tags record which of the two types an array had.
pub mod type_tag {
    pub const BOOL: u64 = u64::from_le_bytes(*b"sm:bool\0");
    pub const UINT8: u64 = u64::from_le_bytes(*b"sm:uint8");
}

/// Returns DLPack's type code for `dtype`.
pub fn get_type_code(dtype: DType) -> u8 {
    use DType::*;
    match dtype {
        I8 | I16 | I32 | I64 => 0,
        U8 | U16 | U32 | U64 => 1,
        F16 | F32 | F64 => 2,
        BF16 => 4,
        C64 | C128 => 5,
        Bool => 6,
    }
}

/// Whether an untagged `uint8` array of this name is read as boolean if it has only 0 and 1. As
/// `uint8`, NumPy would treat a mask as the row indices 0 and 1.
pub fn is_mask_name(name: &str) -> bool {
    name.ends_with("mask")
}
