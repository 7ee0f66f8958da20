//! Enums whose values people type into configuration files.

/// Lets an enum be read in any letter case, with stray spaces, and with `-` for `_`. The enum
/// derives both serde traits under `#[serde(remote = "Self")]`.
macro_rules! keyword {
    ($($name:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Typed;

                impl serde::de::Visitor<'_> for Typed {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("a word")
                    }

                    fn visit_str<E: serde::de::Error>(self, typed: &str) -> Result<$name, E> {
                        let word = typed.trim().to_lowercase().replace('-', "_");
                        <$name>::deserialize(serde::de::value::StringDeserializer::new(word))
                    }
                }

                deserializer.deserialize_string(Typed)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }
    )+};
}

pub(crate) use keyword;
