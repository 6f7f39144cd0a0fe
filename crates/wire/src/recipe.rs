//! What every task of a step runs, with the files that it is given and that it leaves.

use super::line::{Fields, Line, Malformed};

/// A part of a template.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// The value of the parameter with this name.
    Parameter(String),
    /// The value of this variable at the site.
    Variable(String),
}

pub type Template = Vec<Piece>;

/// Whether a template differs between the tasks of a step.
pub fn has_parameters(template: &Template) -> bool {
    template.iter().any(|piece| matches!(piece, Piece::Parameter(_)))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Program {
    Command(Vec<Template>),
    Script(String),
}

impl Default for Program {
    fn default() -> Self {
        Self::Command(Vec::new())
    }
}

/// A file for the task's directory, whose content travels with the recipe.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InlineFile {
    pub path: String,
    pub executable: bool,
    pub content: Vec<u8>,
}

/// The path of a folder whose contents go straight into the task's directory, or of a link that has its target's name.
pub const TOP: &str = ".";

/// A link in the task's directory to data that is at the site.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SiteFile {
    pub path: String,
    pub target: Template,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Recipe {
    pub program: Program,
    pub env: Vec<(String, Template)>,
    pub timeout_ms: Option<u64>,
    pub files: Vec<InlineFile>,
    /// Where in the task's directory each of its items goes.
    pub item_paths: Vec<String>,
    /// The globs of the outputs. Only a [`Piece::Text`] can hold wildcards.
    pub outputs: Vec<Template>,
    /// The globs of the outputs that may match nothing.
    pub optional_outputs: Vec<Template>,
    pub working_dir: Option<Template>,
    pub site_files: Vec<SiteFile>,
    /// The script that builds the tasks' environment.
    pub prepare: Option<String>,
}

pub(super) fn write_template(line: Line, template: &Template) -> Line {
    template.iter().fold(line, |line, piece| match piece {
        Piece::Text(text) => line.bytes("text").bytes(text),
        Piece::Parameter(name) => line.bytes("parameter").bytes(name),
        Piece::Variable(name) => line.bytes("variable").bytes(name),
    })
}

pub(super) fn read_template(line: &mut Fields<'_>) -> Result<Template, Malformed> {
    line.rest(|line| match line.text()?.as_str() {
        "text" => line.text().map(Piece::Text),
        "parameter" => line.text().map(Piece::Parameter),
        "variable" => line.text().map(Piece::Variable),
        other => Err(Malformed(format!("unknown piece {other:?}"))),
    })
}

impl Recipe {
    /// About how many bytes the recipe adds to every submission.
    pub fn size(&self) -> usize {
        let text = |template: &Template| -> usize {
            template.iter().map(|(Piece::Text(text) | Piece::Parameter(text) | Piece::Variable(text))| text.len()).sum()
        };
        let env = self.env.iter().map(|(_, value)| text(value));
        let fixed: usize = env.chain(self.files.iter().map(|file| file.content.len())).sum();
        match &self.program {
            Program::Command(args) => fixed + args.iter().map(text).sum::<usize>(),
            Program::Script(script) => fixed + script.len(),
        }
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let mut lines: Vec<_> = match &self.program {
            Program::Command(args) => args.iter().map(|arg| write_template(Line::new("arg"), arg)).collect(),
            Program::Script(script) => vec![Line::new("script").bytes(script)],
        };
        lines.extend(self.env.iter().map(|(name, value)| write_template(Line::new("env").bytes(name), value)));
        if let Some(timeout) = self.timeout_ms {
            lines.push(Line::new("timeout").show(timeout));
        }
        let file = |file: &InlineFile| Line::new("file").bytes(&file.path).show(file.executable).bytes(&file.content);
        lines.extend(self.files.iter().map(file));
        lines.extend(self.item_paths.iter().map(|path| Line::new("item").bytes(path)));
        lines.extend(self.outputs.iter().map(|glob| write_template(Line::new("output"), glob)));
        if let Some(dir) = &self.working_dir {
            lines.push(write_template(Line::new("cwd"), dir));
        }
        lines.extend(self.optional_outputs.iter().map(|glob| write_template(Line::new("optional"), glob)));
        lines.extend(self.site_files.iter().map(|it| write_template(Line::new("site").bytes(&it.path), &it.target)));
        lines.extend(self.prepare.iter().map(|script| Line::new("prepare").bytes(script)));
        lines
    }

    pub(super) fn read(&mut self, line: &mut Fields<'_>) -> Result<(), Malformed> {
        match (line.kind, &mut self.program) {
            ("arg", Program::Command(args)) => args.push(read_template(line)?),
            ("script", program) => *program = Program::Script(line.text()?),
            ("env", _) => self.env.push((line.text()?, read_template(line)?)),
            ("timeout", _) => self.timeout_ms = Some(line.value()?),
            ("file", _) => {
                self.files.push(InlineFile { path: line.text()?, executable: line.value()?, content: line.bytes()? })
            }
            ("item", _) => self.item_paths.push(line.text()?),
            ("output", _) => self.outputs.push(read_template(line)?),
            ("cwd", _) => self.working_dir = Some(read_template(line)?),
            ("optional", _) => self.optional_outputs.push(read_template(line)?),
            ("site", _) => self.site_files.push(SiteFile { path: line.text()?, target: read_template(line)? }),
            ("prepare", _) => self.prepare = Some(line.text()?),
            _ => return Err(line.unknown()),
        }
        Ok(())
    }
}
