//! The symbol table of a translation unit: it turns untrusted names into distinct identifiers.

use std::borrow::Cow;
use std::ops::Index;
use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::index_type;
use crate::prototypes::SystemCall;

index_type! {
    /// A function or a variable that is declared at file scope.
    GlobalId
}

const MAX_IDENTIFIER: usize = 1000;

/// Keywords, predefined macros, and the names that the output itself gives a meaning.
static RESERVED: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    "alignas alignof asm auto bool break case char const constexpr continue default defined do double else enum extern \
     false float for goto if inline int long nullptr register restrict return short signed sizeof static static_assert \
     struct switch thread_local true typedef typeof typeof_unqual union unsigned void volatile while linux unix \
     _Alignas _Alignof _Atomic _BitInt _Bool _Complex _ExtInt _Generic _Imaginary _Noreturn _Nonnull _Nullable _Pragma \
     _Static_assert _Thread_local _Accum _Fract _Sat __alignof __asm __attribute __auto_type __bf16 __cdecl __complex \
     __const __declspec __fastcall __float128 __float80 __fp16 __imag __inline __int128 __int128_t __uint128_t __linux \
     __real __restrict __seg_fs __seg_gs __signed __stdcall __thread __typeof __unix __volatile __amd64 __x86_64 __k8 \
     va_list va_start va_end va_copy frame results arguments ANY_MEMORY ALIGNED IN_ORDER LINK_NAME UNDEFINED __unbounded \
     IN_MEMORY STACK_SAVE STACK_RESTORE THREW CATCH CLEANUP ANY_EXCEPTION SELECTOR PREFIXED_NAME NO_BUILTINS NO_IPA OPAQUE __callee \
     _Null_unspecified _Nullable_result __pascal __regcall __vectorcall __thiscall __ibm128 __objc_yes __objc_no __null \
     __is_target_arch __is_target_vendor __is_target_os __is_target_environment __is_identifier __building_module \
     __transaction_atomic __transaction_relaxed __transaction_cancel REINTERPRET VIEW INTERNAL EXPORTED \
     __block __core2 __nonnull __null_unspecified __nullable __strong __unsafe_unretained __weak \
     va_arg __gs_base va_list_ptr _Bool_ptr WIN32 WIN64 WINNT _cdecl _fastcall _pascal _stdcall _thiscall DECORATED_NAME"
        .split_whitespace()
        .collect()
});

/// The words of the attributes that are written where the macros for data are defined.
const ATTRIBUTES: &str = "alias aligned constructor destructor may_alias no_builtin noinline noipa noreturn optimize \
    packed returns_twice section used visibility weak";

fn is_scalar_type(word: &str) -> bool {
    let lane = word.split_once('x').map_or(word, |(lane, _)| lane);
    lane.strip_prefix(['u', 'i', 'f']).is_some_and(|bits| ["8", "16", "32", "64", "80", "128"].contains(&bits))
}

fn is_numbered(word: &str, stem: &str, radix: u32) -> bool {
    word.strip_prefix(stem).is_some_and(|rest| !rest.is_empty() && rest.chars().all(|digit| digit.is_digit(radix)))
}

/// Whether a name is a stem and an offset, and then perhaps a number that tells those at one offset apart.
fn is_placed(name: &str, stem: &str, before_number: &str) -> bool {
    let Some(rest) = name.strip_prefix(stem) else { return false };
    let (offset, suffix) = rest.split_at(rest.find('_').unwrap_or(rest.len()));
    is_numbered(offset, "", 16) && (suffix.is_empty() || is_numbered(suffix, before_number, 10))
}

/// Whether a member of this name only fills a gap.
pub fn is_gap(name: &str) -> bool {
    name == "gap_unused" || is_placed(name, "gap_", "_")
}

/// Whether the struct of several results, which is named after their types, may have a tag.
fn is_results_tag(name: &str) -> bool {
    name.split('_').all(|word| is_scalar_type(word) || ["void", "char"].contains(&word))
}

/// Whether the output writes a word itself, outside C's ordinary name space. Only a macro can get in its way.
fn is_written(name: &str) -> bool {
    ATTRIBUTES.split(' ').any(|word| word == name) || is_numbered(name, "label_", 10) || is_results_tag(name)
}

fn is_reserved(name: &str) -> bool {
    let pointee = name.strip_suffix("_ptr").unwrap_or(name);
    let is_compilers = || {
        !name.starts_with("_Z") && !name.bytes().any(|byte| byte.is_ascii_lowercase())
            || name.starts_with("__") && (name.ends_with("__") || name.rsplit('_').next().is_some_and(is_scalar_type))
            || ["__builtin_", "__insn_", "__atomic_", "__sync_", "__c11_", "__has_", "_Float", "_Decimal"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
    };
    RESERVED.contains(name)
        || is_scalar_type(pointee)
        || ["void_ptr", "char_ptr"].contains(&name)
        || ["__ptr", "__type"].iter().any(|suffix| name.ends_with(suffix) && name != *suffix)
        || ["s", "r", "code", "frame", "passed_i", "passed_f"].iter().any(|stem| is_numbered(pointee, stem, 10))
        || ["field_", "local_", "above_"].iter().any(|stem| is_placed(name, stem, "_w"))
        || is_gap(name)
        || ["PARAMS_", "ARGS_", "UNDEFINED_"].iter().any(|stem| name.starts_with(stem))
        || name.strip_prefix("__sys_").is_some_and(SystemCall::exists)
        || name.starts_with('_') && is_compilers()
}

/// The identifier of a parameter or a local variable. Each spelling has one form, so equal names are equal values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LocalName {
    /// A letter and a number, as in `v12`. Nearly all are such, and need no string.
    Numbered(char, u32),
    Given(Cow<'static, str>),
}

impl LocalName {
    pub fn new(identifier: impl Into<Cow<'static, str>>) -> LocalName {
        let identifier = identifier.into();
        as_numbered(&identifier)
            .map_or(LocalName::Given(identifier), |(stem, number)| LocalName::Numbered(stem, number))
    }
}

impl std::fmt::Display for LocalName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            LocalName::Numbered(stem, number) => write!(f, "{stem}{number}"),
            LocalName::Given(name) => f.write_str(name),
        }
    }
}

fn as_numbered(identifier: &str) -> Option<(char, u32)> {
    let mut letters = identifier.chars();
    let (stem, digits) = (letters.next()?, letters.as_str());
    Some((stem, digits.parse().ok().filter(|_| !digits.starts_with('0'))?))
}

/// The identifiers that a translation unit has given out.
#[derive(Default)]
pub struct Names {
    identifiers: Vec<Arc<str>>,
    taken: FxHashSet<Arc<str>>,
    /// The last suffix that was tried on each stem.
    suffixes: FxHashMap<Arc<str>, u32>,
    /// Those that are spelled like a [`LocalName::Numbered`].
    numbered: FxHashSet<(char, u32)>,
    /// The names that the file imports or exports, and that a helper may have too. It is `None` until they are known.
    contested: Option<FxHashSet<Box<str>>>,
}

impl Index<GlobalId> for Names {
    type Output = str;

    fn index(&self, id: GlobalId) -> &str {
        &self.identifiers[id.index()]
    }
}

impl Names {
    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    /// Notes the names that the file imports or exports. Only the first call looks at them.
    pub fn note_linked<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        let may_be_helper = |name: &&str| name.starts_with("__") && is_reserved(name);
        self.contested.get_or_insert_with(|| names.filter(may_be_helper).map(Box::from).collect());
    }

    /// Whether an assembler would take a helper of this name for a symbol of the file.
    pub fn is_contested(&self, helper: &str) -> bool {
        self.contested.as_ref().is_some_and(|names| names.contains(helper))
    }

    /// Whether a local of this name would hide something at file scope.
    pub fn is_shadowed_by(&self, name: &LocalName) -> bool {
        match *name {
            LocalName::Numbered(stem, number) => self.numbered.contains(&(stem, number)),
            LocalName::Given(ref name) => self.is_taken(name),
        }
    }

    /// A new entity, whose identifier is as close to `wanted` as can be.
    pub fn claim(&mut self, wanted: &str) -> GlobalId {
        self.claim_unless(&identifier(wanted), |_| false)
    }

    /// The same for an identifier that is known to have no meaning of its own.
    pub fn claim_trusted(&mut self, stem: &str) -> GlobalId {
        self.claim_unless(stem, |_| false)
    }

    /// The same, and it passes over the identifiers that are barred for this entity. Another may still get them.
    pub fn claim_unless(&mut self, stem: &str, is_barred: impl Fn(&str) -> bool) -> GlobalId {
        let stem: Arc<str> = stem.into();
        let mut name = stem.clone();
        while self.is_taken(&name) || is_barred(&name) {
            let suffix = self.suffixes.entry(stem.clone()).or_default();
            *suffix += 1;
            // The longest name would lose its suffix again.
            name = identifier(&format!("{stem:.room$}_{suffix}", room = MAX_IDENTIFIER - 16)).into();
        }
        self.taken.insert(name.clone());
        self.numbered.extend(as_numbered(&name));
        self.identifiers.push(name);
        GlobalId::new(self.identifiers.len() - 1)
    }

    /// The same for an entity that may become a macro. What is `wanted` may be any text.
    pub fn claim_macro(&mut self, wanted: &str, is_barred: impl Fn(&str) -> bool) -> GlobalId {
        let name = identifier(wanted);
        let stem = if is_written(&name) { name + "_" } else { name };
        self.claim_unless(&stem, |name| is_written(name) || is_barred(name))
    }
}

/// An identifier without a meaning of its own.
pub fn identifier(text: &str) -> String {
    let letters = text.chars().take(MAX_IDENTIFIER).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    let name: String = letters.collect();
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    if starts_well && !is_reserved(&name) {
        return name;
    }
    let name = format!("sym_{name}");
    // No prefix helps one that is reserved for its end.
    if is_reserved(&name) { name + "_" } else { name }
}

/// The identifier of a member or a variable of the source. The commonest reserved words only gain an underscore.
pub fn member(text: &str) -> String {
    let name = identifier(text);
    let plain = (name != text).then(|| format!("{text}_"));
    plain.filter(|plain| identifier(plain) == *plain).unwrap_or(name)
}

/// The tag of a record of the source.
pub fn tag(text: &str) -> String {
    // The library's, which the typedef of that name does not hide.
    if text == "va_list" {
        return text.into();
    }
    let name = member(text).trim_end_matches('_').to_owned();
    let is_free = !name.is_empty() && !is_reserved(&name) && !is_results_tag(&name);
    if is_free { name } else { format!("tag_{name}") }
}

/// Whether an assembler takes a symbol's name without quotes.
pub fn is_plain_symbol(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
}

/// Whether a section's name can stand in an attribute, which gcc copies into its assembly as it is.
pub fn is_plain_section(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
}

/// Whether an asm label can give a declaration this name for the linker.
///
/// gcc copies the label into its assembly as it is, so only characters that stay inside quotes there will do.
pub fn fits_asm_label(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| !c.is_control() && !"\"\\".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_distinct_and_mean_nothing_else() {
        let mut names = Names::default();
        let wanted = ["f.part.0", "f_part_0", "int", "u32", "s1_ptr", "9", "", "__min_i32", "read_u32", "a;b\n"];
        assert_eq!(
            wanted.map(|name| names.claim(name)).map(|id| &names[id]).join(" "),
            "f_part_0 f_part_0_1 sym_int sym_u32 sym_s1_ptr sym_9 sym_ sym___min_i32 read_u32 a_b_"
        );
    }

    #[test]
    fn names_that_differ_only_past_the_longest_identifier_stay_apart() {
        let (mut names, stem) = (Names::default(), "n".repeat(MAX_IDENTIFIER));
        let ids = ["a", "b", "c"].map(|end| names.claim(&format!("{stem}{end}")));
        assert_eq!(FxHashSet::from_iter(ids.map(|id| &names[id])).len(), 3);
    }

    #[test]
    fn a_label_cannot_leave_its_quotes() {
        assert!(!fits_asm_label("a\n.byte 1") && !fits_asm_label("a\"b"));
        assert!(fits_asm_label("a;b") && !is_plain_symbol("a;b"));
    }
}
