//! `spec.where`: a CEL expression that keeps some points.
//!
//! The interpreter cannot be stopped once it runs. So the cost of an expression is estimated first, and an expression
//! whose cost cannot be estimated is refused.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::extractors::This;
use cel::{Context, Env, IdedExpr, Value};
use regex::{Regex, RegexBuilder};

use super::{Invalid, closest};

const FIELD: &str = "spec.where";
const MOST_CHARACTERS: usize = 4096;
/// The limit on a filter's cost, summed over all points. A step is about one operator, name or literal.
const MOST_STEPS: u64 = 500_000_000;
/// The stack to reserve for each character of an expression, because the parser and the interpreter recurse with large
/// frames. The stack is sized to the expression because even untouched stack counts against a `ulimit`.
const STACK_BYTES_PER_CHAR: usize = 64 << 10;
const LEAST_STACK_BYTES: usize = 8 << 20;
const AS_NUMBER: &str = "parameters are strings, so write int(NAME) or double(NAME) for a number";

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // Adding the extension fails only if a name is declared twice, and a test calls its functions.
    let _ = env.add_extension(cel::extensions::math);
    Arc::new(env)
});

#[derive(Debug, Clone, Default)]
pub struct Filter {
    expression: Arc<IdedExpr>,
    /// The length of the expression, in characters.
    length: usize,
    names: BTreeSet<String>,
    /// The compiled patterns of `matches` calls. The interpreter's own `matches` would compile its pattern at every
    /// point.
    patterns: HashMap<String, Regex>,
    /// The estimated cost of evaluating the expression at one point.
    steps: u64,
    /// The cost that the patterns add for each byte of a point's values.
    steps_per_byte: u64,
    /// One parameter name from each `<`, `<=`, `>` and `>=` that orders its operands as text without an explicit
    /// `string()`.
    text_comparisons: Vec<String>,
}

/// Runs `work` on a thread whose stack suits an expression of `length` characters, and turns a panic into an error.
fn on_own_thread<T: Send>(length: usize, work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, Invalid> {
    let done = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(LEAST_STACK_BYTES.max(length * STACK_BYTES_PER_CHAR))
            .spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("cannot be evaluated: {error}"))?;
        thread.join().map_err(|_| "makes the CEL interpreter fail; write it another way".to_string())?
    });
    done.map_err(|problem| Invalid::new(FIELD, problem))
}

fn is_not_text(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(literal) => !matches!(literal, LiteralValue::String(_)),
        Expr::List(list) => list.elements.iter().any(|element| is_not_text(&element.expr)),
        Expr::Call(call) => ["int", "uint", "double", "bool", "size"].contains(&&*call.func_name),
        _ => false,
    }
}

/// The names in an operand that is text, but that a user may well take for a number. Such an operand is a name, a
/// quoted number, or a sum or a conditional of those. Returns `None` for any other operand.
fn names_in_bare_text(expr: &Expr) -> Option<Vec<&String>> {
    let operands = match expr {
        Expr::Ident(name) => return Some(vec![name]),
        Expr::Literal(LiteralValue::String(text)) => return text.inner().parse::<f64>().is_ok().then(Vec::new),
        Expr::Call(call) if call.func_name == operators::ADD => &call.args[..],
        Expr::Call(call) if call.func_name == operators::CONDITIONAL => call.args.get(1..)?,
        _ => return None,
    };
    let names: Option<Vec<_>> = operands.iter().map(|operand| names_in_bare_text(&operand.expr)).collect();
    Some(names?.concat())
}

impl Filter {
    pub fn new(text: &str) -> Result<Self, Invalid> {
        let length = text.chars().count();
        if text.trim().is_empty() {
            return Err(Invalid::new(FIELD, "is empty; write a condition such as int(seed) < 20, or leave it out"));
        } else if length > MOST_CHARACTERS {
            return Err(Invalid::new(
                FIELD,
                format!("has {length} characters, and the limit is {MOST_CHARACTERS}; use a table"),
            ));
        }
        let filter = Self::parse(text)?;
        if let Some(name) = filter.text_comparisons.first() {
            let problem = format!(
                "orders {name} as text, by which 9 is not below 10; for numbers write int(NAME) or double(NAME) on each \
                 side, and for text write string({name})"
            );
            return Err(Invalid::new(FIELD, problem));
        }
        Ok(filter)
    }

    /// The same expression, with `string()` around a parameter in each comparison that would be refused without it.
    pub fn with_text_comparisons_marked(text: &str) -> String {
        let Ok(mut filter) = Self::parse(text) else { return text.into() };
        let mut text = text.to_string();
        // The parser gives no positions, so each occurrence of the name is tried until one removes a comparison.
        while let Some(name) = filter.text_comparisons.first() {
            let better = text.match_indices(name).find_map(|(at, _)| {
                let marked = format!("{}string({name}){}", &text[..at], &text[at + name.len()..]);
                let parsed = Self::parse(&marked).ok()?;
                let helps = parsed.text_comparisons.len() < filter.text_comparisons.len();
                let is_whole_name = !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || "_.'\"".contains(c));
                (helps && is_whole_name).then_some((marked, parsed))
            });
            let Some((marked, parsed)) = better else { break };
            text = marked;
            filter = parsed;
        }
        text
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let length = text.chars().count();
        on_own_thread(length, || {
            let expression = ENV.parser().parse(text).map_err(|errors| match errors.errors.first() {
                Some(first) => {
                    format!("is not CEL, at line {}, column {}: {:.200}", first.pos.0, first.pos.1, first.msg)
                }
                None => "is not CEL".into(),
            })?;
            let mut filter = Self::default();
            filter.add_cost(&expression, &[], 1)?;
            Ok(Self { expression: Arc::new(expression), length, ..filter })
        })
    }

    /// Adds the cost, the parameter names and the patterns of `node` to the filter. If `node` is inside a macro,
    /// `bound` holds the macro's variables, and `times` is how often the macro evaluates `node`.
    fn add_cost(&mut self, node: &IdedExpr, bound: &[&str], times: u64) -> Result<(), String> {
        self.steps += times;
        let children: Vec<&IdedExpr> = match &node.expr {
            Expr::Ident(name) => {
                if !bound.contains(&&**name) {
                    self.names.insert(name.clone());
                }
                Vec::new()
            }
            Expr::Call(call) => {
                self.check_call(call, bound, times)?;
                let is_library = |target: &&IdedExpr| matches!(&target.expr, Expr::Ident(name) if name == "math");
                let of_text = ["matches", "contains", "startsWith", "endsWith", "size"].contains(&&*call.func_name);
                let target = call.target.as_deref().filter(|target| of_text || !is_library(target));
                target.into_iter().chain(&call.args).collect()
            }
            Expr::Comprehension(each) => {
                let (Expr::List(list), Expr::Literal(_), []) = (&each.iter_range.expr, &each.accu_init.expr, bound)
                else {
                    return Err("of the macros, only all, exists and exists_one are allowed, over a list that is written out, and \
                                not one inside another; write it with && and ||".into());
                };
                let inner = [&*each.iter_var, &*each.accu_var];
                let times = list.elements.len().max(1) as u64;
                for node in [&each.loop_cond, &each.loop_step, &each.result] {
                    self.add_cost(node, &inner, times)?;
                }
                // The dummy variable makes the list count as inside a macro, so that a macro in the list is refused.
                return self.add_cost(&each.iter_range, &[""], 1);
            }
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Select(select) => vec![&select.operand],
            Expr::Map(map) => (map.entries.iter())
                .flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                })
                .collect(),
            Expr::Literal(LiteralValue::String(text)) => {
                self.steps += times * (text.inner().len() as u64 / 64);
                Vec::new()
            }
            Expr::Literal(_) => Vec::new(),
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("builds a CEL message, as in Name{field: 1}, which is not supported; remove it".into());
            }
        };
        for child in children {
            self.add_cost(child, bound, times)?;
        }
        Ok(())
    }

    fn check_call(&mut self, call: &CallExpr, bound: &[&str], times: u64) -> Result<(), String> {
        // In CEL a string is unequal to every number, so `seed == 3` would be false everywhere without an error.
        if let ([one, other], operators::EQUALS | operators::NOT_EQUALS | operators::IN) =
            (&call.args[..], &*call.func_name)
        {
            for (one, other) in [(one, other), (other, one)] {
                if let Expr::Ident(name) = &one.expr
                    && !bound.contains(&&**name)
                    && is_not_text(&other.expr)
                {
                    let remedy = AS_NUMBER.replace("NAME", name);
                    return Err(format!(
                        "compares {name} with what is not a string; {remedy}, or quote the other side"
                    ));
                }
            }
        }
        if let ([one, other], operators::LESS | operators::LESS_EQUALS | operators::GREATER | operators::GREATER_EQUALS) =
            (&call.args[..], &*call.func_name)
            && let Some((left, right)) = names_in_bare_text(&one.expr).zip(names_in_bare_text(&other.expr))
            && let Some(name) = left.into_iter().chain(right).find(|name| !bound.contains(&name.as_str()))
        {
            self.text_comparisons.push(name.clone());
        }
        if call.func_name == "matches" {
            let Some(Expr::Literal(LiteralValue::String(pattern))) = call.args.last().map(|last| &last.expr) else {
                return Err("the pattern of matches must be written out, as in name.matches('^a')".into());
            };
            // The smallest size limit within which the pattern compiles is the measure of its cost.
            let build = |kib: u64| {
                RegexBuilder::new(pattern.inner()).size_limit((kib as usize) << 10).build().map(|regex| (kib, regex))
            };
            let built = [1, 4, 16, 64, 256].into_iter().find_map(|kib| build(kib).ok()).map_or_else(|| build(1024), Ok);
            let (kib, regex) =
                built.map_err(|error| format!("the pattern {:.80?} cannot be used: {error}", pattern.inner()))?;
            self.steps_per_byte += times * kib;
            self.patterns.insert(pattern.inner().into(), regex);
        }
        Ok(())
    }

    /// The names of the parameters that the expression uses.
    pub fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    /// Refuses the expression if it uses a name that is not in `known`.
    pub fn check_names(&self, known: &[String]) -> Result<(), Invalid> {
        let Some(unknown) = self.names.iter().find(|name| !known.contains(name)) else { return Ok(()) };
        let hint = match closest(unknown, known.iter().map(String::as_str)) {
            Some(likely) => format!("did you mean {likely:?}?"),
            None => format!("the parameters are {:.300}.", known.join(", ")),
        };
        Err(Invalid::new(FIELD, format!("no parameter {unknown:?}; {hint} For a text, write '{unknown}'.")))
    }

    /// Says for each of `count` points whether the filter keeps it. `point` gives a point's values in the order of
    /// `names`.
    pub(super) fn evaluate<'a>(
        &self,
        names: &[String],
        count: u32,
        point: impl Fn(u32) -> Vec<Cow<'a, str>> + Send,
    ) -> Result<Vec<bool>, Invalid> {
        self.check_names(names)?;
        let used: Vec<_> = names.iter().enumerate().filter(|(_, name)| self.names.contains(*name)).collect();
        let too_costly = |steps: u64| {
            format!(
                "takes at least {steps} steps over {count} points, and the limit is {MOST_STEPS}; shorten it, or use fewer points"
            )
        };
        on_own_thread(self.length, move || {
            let mut root = Context::with_env(Arc::clone(&ENV));
            let patterns = self.patterns.clone();
            let matches = move |This(text): This<Arc<String>>, pattern: Arc<String>| {
                patterns.get(&*pattern).is_some_and(|regex| regex.is_match(&text))
            };
            root.add_function("matches", matches).map_err(|error| error.to_string())?;
            let mut scope = root.new_inner_scope();
            let mut steps = self.steps * u64::from(count);
            let verdict = |index| {
                let point = point(index);
                let bytes: u64 = used.iter().map(|(position, _)| point[*position].len() as u64).sum();
                steps += self.steps * (bytes / 64) + self.steps_per_byte * bytes;
                if steps > MOST_STEPS {
                    return Err(too_costly(steps));
                }
                for (position, name) in &used {
                    scope.add_variable_from_value(*name, point[*position].to_string());
                }
                let problem = match scope.resolve(&self.expression) {
                    Ok(Value::Bool(keep)) => return Ok(keep),
                    Ok(_) => "it gives neither true nor false; compare it with something".into(),
                    Err(error) => format!("{:.200}; {AS_NUMBER}", error.to_string()),
                };
                let at: Vec<_> =
                    used.iter().map(|(position, name)| format!("{name}={:.40?}", point[*position])).collect();
                Err(if at.is_empty() { problem } else { format!("fails at {:.300}: {problem}", at.join(", ")) })
            };
            (0..count).map(verdict).collect()
        })
    }
}
