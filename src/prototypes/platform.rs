//! The systems whose C libraries are told apart.

use crate::types::DataModel;

/// What decides the sizes of C's types, and the layouts of the C library's structs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Platform {
    /// Linux, where the structs have glibc's layouts.
    Linux,
    /// Any other Unix, where they are opaque.
    Unix,
    /// Windows.
    Windows,
}

impl Platform {
    pub(super) const ALL: [Platform; 3] = [Platform::Linux, Platform::Unix, Platform::Windows];

    /// The sizes of its basic types.
    pub fn data_model(self) -> DataModel {
        if self == Platform::Windows { DataModel::Llp64 } else { DataModel::Lp64 }
    }
}

impl From<DataModel> for Platform {
    fn from(model: DataModel) -> Platform {
        if model == DataModel::Llp64 { Platform::Windows } else { Platform::Unix }
    }
}
