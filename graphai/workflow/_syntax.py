"""From DOT text to a parse tree, or to an error that says where and why."""

from functools import cache

from .._extras import extra
from ._errors import Place
from ._files import Text

with extra("workflow"):
    from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

MAX_NESTING = 32
MAX_TOKENS = 100_000

_GRAMMAR = r"""
start: _DIGRAPH [name] body
body: "{" (_statement | ";")* "}"
_statement: defaults | setting | chain
defaults: (GRAPH | NODE | EDGE) attributes
setting: name "=" name
chain: _end ("->" _end)* [attributes]
_end: nodes | subgraph
nodes: _node ("," _node)*
_node: name port*
port: ":" name
subgraph: (_SUBGRAPH name?)? body
attributes: ("[" (setting | "," | ";")* "]")+
name: WORD | HTML | STRING ("+" STRING)*

_DIGRAPH: "digraph"i
_SUBGRAPH: "subgraph"i
GRAPH: "graph"i
NODE: "node"i
EDGE: "edge"i
WORD: /-?[\w.]+(?:-[\w.]+)*/i
STRING: /"(?:[^"\\]|\\.)*"/s
HTML: /<(?:[^<>]|<[^<>]*>)*>/
COMMENT.2: /\/\/[^\n]*/ | /\/\*.*?\*\//s | /(?<![^\n])[ \t]*#[^\n]*/
%ignore COMMENT
%ignore /[^\S\n]+|\n/
"""

_EXPECTED = {
    "WORD": "a name or value",
    "EQUAL": "'='",
    "LBRACE": "'{'",
    "RBRACE": "'}'",
    "LSQB": "'['",
    "RSQB": "']'",
}
_HINTS = {
    '"': "This string has no closing quote.",
    "/*": "This comment has no closing */.",
    "--": "A workflow's edges are directed. Write '->'.",
    "'": "Strings take double quotes.",
    "\u201c": "Strings take straight double quotes.",
}


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def parse(source: Text) -> Tree[Token]:
    try:
        parser, depth, token = _parser().parse_interactive(source.text), 0, None
        for count, token in enumerate(parser.iter_parse()):
            depth += {"LBRACE": 1, "RBRACE": -1}.get(token.type, 0)
            if depth > MAX_NESTING + 1 or count == MAX_TOKENS:
                place = Place(source.place.file, token.line or 1, token.column or 1)
                raise place.error(
                    f"A workflow may have at most {MAX_TOKENS:,} words, strings and symbols."
                    if count == MAX_TOKENS
                    else f"Subgraphs may nest at most {MAX_NESTING} deep."
                )
        tree: Tree[Token] = parser.feed_eof(token)  # type: ignore[no-untyped-call]
        return tree
    except (UnexpectedCharacters, UnexpectedToken) as error:
        place = Place(source.place.file, max(error.line, 1), max(error.column, 1))
        raise place.error(_cause(error, source.text)) from None


def _cause(error: UnexpectedCharacters | UnexpectedToken, text: str) -> str:
    if isinstance(error, UnexpectedCharacters):
        for start, hint in _HINTS.items():
            if text.startswith(start, error.pos_in_stream):
                return hint
        return f"Unexpected {error.char!r}. Put a value that holds it in double quotes."
    if "_DIGRAPH" in error.expected:
        return "A workflow begins with 'digraph Name {'."
    accepted = error.accepts or error.expected
    wanted = " or ".join(words for name, words in _EXPECTED.items() if name in accepted)
    if error.token.type == "$END":
        return f"The file ends too soon. Expected {wanted}."
    return f"Unexpected {str(error.token)[:40]!r}. Expected {wanted or 'the end of the file'}."
