//! Choices that a pack stores as a byte, and that later releases may add to.

/// Declares an enum with each variant's stored number, and `Unknown` for all other numbers.
macro_rules! numbered {
    ($name:ident { $($variant:ident = $number:literal,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum $name {
            $($variant,)+
            /// One of a later release.
            Unknown(u8),
        }

        impl $name {
            pub(super) fn from_number(number: u8) -> Self {
                match number {
                    $($number => Self::$variant,)+
                    _ => Self::Unknown(number),
                }
            }

            #[cfg(feature = "encode")]
            pub(super) fn number(self) -> u8 {
                match self {
                    $(Self::$variant => $number,)+
                    Self::Unknown(number) => number,
                }
            }
        }
    };
}

pub(super) use numbered;
