//! Rules from outside the table.

use std::fmt;
use std::sync::Arc;

use super::index::Index;
use super::{Query, Rule, Term, TermId};
use crate::ir::ParseError;

/// The most widths in a rule that nothing fixes. It is proved for every choice of them.
const MAX_FREE_WIDTHS: usize = 4;

/// Rules that the simplifier tries before those of its table. See [`Options::rules`](crate::passes::Options::rules).
///
/// Nothing here proves them. `minidec_verify::rules::admit` makes a set of those that it has proved.
#[derive(Clone, Default)]
pub struct RuleSet {
    rules: Vec<&'static Rule>,
    pub(super) index: Option<Arc<Index>>,
}

impl RuleSet {
    /// The set with one more rule, which is tried last. A trace names its rules for good, so the rule is never freed.
    #[must_use]
    pub fn with(&self, rule: Rule) -> RuleSet {
        let rules = [&self.rules[..], &[&*Box::leak(Box::new(rule))]].concat();
        RuleSet { index: Some(Arc::new(Index::new(rules.iter().copied()))), rules }
    }

    /// The rules, in the order in which they are tried.
    pub fn rules(&self) -> &[&'static Rule] {
        &self.rules
    }
}

impl fmt::Debug for RuleSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.rules.iter().map(|rule| rule.name())).finish()
    }
}

impl Rule {
    /// Reads a file of rules, one a line, with `//` comments. Each needs a name that no other has, in the table too.
    ///
    /// ```
    /// let rules = minidec::passes::Rule::parse_all("// A tie.\nmin_self: min_u(x, x) => x\n")?;
    /// assert_eq!(rules[0].name(), "min_self");
    /// # Ok::<(), minidec::ir::ParseError>(())
    /// ```
    pub fn parse_all(text: &str) -> Result<Vec<Rule>, ParseError> {
        let mut rules: Vec<Rule> = Vec::new();
        for (text, line) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let text = text.split_once("//").map_or(text, |(rule, _)| rule).trim_end();
            if text.is_empty() {
                continue;
            }
            let rule: Rule = text.parse().map_err(|error| ParseError { line, ..error })?;
            let problem = if rules.iter().chain(Rule::table()).any(|other| other.name == rule.name) {
                format!("there is a rule named `{}` already", rule.name.escape_debug())
            } else if rule.fixed[..rule.classes].iter().filter(|fixed| fixed.is_none()).count() > MAX_FREE_WIDTHS {
                format!("more than {MAX_FREE_WIDTHS} widths are free; fix some, as in `x:32` or `y:x`")
            } else {
                rules.push(rule);
                continue;
            };
            return Err(ParseError { line, column: 1, problem });
        }
        Ok(rules)
    }

    /// Why the matcher could not run the rule as it is proved, if it could not.
    pub(super) fn check_scoping(&self, pattern: TermId) -> Result<(), String> {
        let (matched, mut bound) = (self.terms_of(pattern), Vec::new());
        for term in matched.iter().copied() {
            match term {
                Term::Value(name) | Term::Constant(name) => bound.push(name),
                Term::Resize(..) | Term::Query(..) => return Err("a pattern holds only operators and names".into()),
                _ => {}
            }
        }
        if matched.len() == 1 {
            return Err("a pattern needs an operator".into());
        }
        for term in [self.result].into_iter().chain(self.guard).flat_map(|root| self.terms_of(root)) {
            if let Term::Value(name) | Term::Constant(name) | Term::Query(Query::Fact(_) | Query::Shape(_), name) = term
                && !bound.contains(&name)
            {
                return Err(format!("`{}` is not in the pattern", self.names[usize::from(name)].0));
            }
        }
        Ok(())
    }

    fn terms_of(&self, root: TermId) -> Vec<Term> {
        let (mut terms, mut next) = (vec![self.node(root).term], 0);
        while let Some(&term) = terms.get(next) {
            terms.extend(term.operands().map(|operand| self.node(operand).term));
            next += 1;
        }
        terms
    }
}
