//! Runs the everyday opcodes of protocols 4 and 5 on the kinds of values alone.

use std::ops::Range;

use crate::pickle::{is_utf8, opcode as op};

/// For each length, the top bit of that many bytes.
const HIGH_BITS: [u128; 16] = {
    let (mut masks, mut len) = ([0; 16], 1);
    while len < masks.len() {
        masks[len] = masks[len - 1] << 8 | 0x80;
        len += 1;
    }
    masks
};

/// The size of the argument of each opcode that makes a scalar of a fixed size. Looking it up
/// spares a branch on the opcode, which varies with the value.
const SCALAR_ARGUMENT: [Option<u8>; 256] = {
    let mut sizes = [None; 256];
    sizes[op::NONE as usize] = Some(0);
    sizes[op::NEWTRUE as usize] = Some(0);
    sizes[op::NEWFALSE as usize] = Some(0);
    sizes[op::BININT1 as usize] = Some(1);
    sizes[op::BININT2 as usize] = Some(2);
    sizes[op::BININT as usize] = Some(4);
    sizes[op::BINFLOAT as usize] = Some(8);
    sizes
};

/// As much of a value's type as decides whether an opcode may take it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// `None`, a bool or a number.
    Scalar,
    Text,
    /// A `str` that starts with two underscores, which may be no attribute's name.
    Dunder,
    EmptyTuple,
    Tuple,
    List,
    Set,
    Dict,
    Global,
    /// What NEWOBJ makes of a global without arguments.
    Instance,
    /// The result of any other call.
    Object,
    Other,
}

/// A value on the stack or in the memo.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(align(4))]
pub(super) struct Token {
    pub(super) kind: Kind,
    /// The low bits of the length of a `str`.
    len: u8,
    /// The offset of the opcode that has made it, or for a global the name of its module.
    pub(super) at: u16,
}

impl Token {
    const OTHER: Self = Self::new(Kind::Other, 0);

    #[inline(always)]
    const fn new(kind: Kind, at: usize) -> Self {
        Self {
            kind,
            len: 0,
            at: at as u16,
        }
    }

    /// The `str` of `len` bytes that `bytes` start with. MEMOIZE, which follows it, is no underscore.
    #[inline(always)]
    fn text(at: usize, bytes: &[u8], len: usize) -> Self {
        let kind = match bytes.first_chunk() {
            Some(b"__") => Kind::Dunder,
            _ => Kind::Text,
        };
        Self {
            len: len as u8,
            ..Self::new(kind, at)
        }
    }

    #[inline(always)]
    fn is_text(self) -> bool {
        matches!(self.kind, Kind::Text | Kind::Dunder)
    }

    #[inline(always)]
    fn is_tuple(self) -> bool {
        matches!(self.kind, Kind::EmptyTuple | Kind::Tuple)
    }

    #[inline(always)]
    pub(super) fn is_object(self) -> bool {
        matches!(self.kind, Kind::Instance | Kind::Object)
    }
}

/// An entry of a dict. Or, of an instance: first its module, then each state that it is given, and
/// [`Kind::Other`] for anything else that is done to it.
#[derive(Clone, Copy)]
pub(super) struct Fact {
    owner: u16,
    pub(super) key: Token,
    pub(super) value: Token,
}

/// The memory of a run, kept between cells.
pub(super) struct Survey {
    /// A bit for the length, modulo 64, of each key that is wanted.
    lengths: u64,
    tokens: Vec<Token>,
    /// The entries whose keys have a wanted length or are not [`Kind::Text`].
    facts: Vec<Fact>,
}

impl Survey {
    pub(super) fn new(lengths: impl Iterator<Item = usize>) -> Self {
        Self {
            lengths: lengths.fold(0, |bits, len| bits | 1 << (len % 64)),
            tokens: Vec::new(),
            facts: Vec::new(),
        }
    }

    /// What the last run has noted of a dict or an instance, in order.
    #[inline(always)]
    pub(super) fn facts_of(&self, owner: Token) -> impl DoubleEndedIterator<Item = &Fact> {
        self.facts.iter().filter(move |fact| fact.owner == owner.at)
    }

    /// The value of a cell whose offsets fit 16 bits.
    #[inline(never)]
    pub(super) fn run(&mut self, cell: &[u8]) -> Option<Token> {
        let (protocol, start) = match *cell {
            [op::PROTO, protocol @ (4 | 5), op::FRAME, ref rest @ ..] => {
                let (len, frame) = rest.split_first_chunk()?;
                (u64::from_le_bytes(*len) <= frame.len() as u64).then_some((protocol, 11))?
            }
            [op::PROTO, protocol @ (4 | 5), ..] => (protocol, 2),
            _ => return None,
        };
        // Each token takes an opcode, so neither the stack nor the memo can outgrow the cell.
        if self.tokens.len() < 2 * cell.len() {
            self.tokens.resize(2 * cell.len(), Token::OTHER);
        }
        let (stack, memo) = self.tokens[..2 * cell.len()].split_at_mut(cell.len());
        self.facts.clear();
        let mut machine = Machine {
            cell,
            next: start,
            stack,
            height: 0,
            floor: 0,
            memo,
            memo_len: 0,
            lengths: self.lengths,
            facts: &mut self.facts,
        };
        loop {
            while machine.short_text().is_some() {}
            let at = machine.next;
            match *cell.get(at)? {
                op::STOP => return machine.top(),
                // The decoder turns some calls of protocol 4 into builtins.
                op::REDUCE if protocol < 5 => return None,
                opcode => machine.step(opcode, at)?,
            }
        }
    }
}

struct Machine<'a> {
    cell: &'a [u8],
    /// The offset of the next opcode.
    next: usize,
    /// A MARK is a token here, which has the floor before it for its offset.
    stack: &'a mut [Token],
    height: usize,
    /// The height just above the last MARK.
    floor: usize,
    memo: &'a mut [Token],
    memo_len: usize,
    lengths: u64,
    facts: &'a mut Vec<Fact>,
}

impl Machine<'_> {
    /// An argument that runs past the cell needs no check: no opcode follows it.
    #[inline(always)]
    fn step(&mut self, opcode: u8, at: usize) -> Option<()> {
        self.next = at + 1;
        if let Some(len) = SCALAR_ARGUMENT[usize::from(opcode)] {
            return self.scalar(at, len.into());
        }
        match opcode {
            op::SHORT_BINUNICODE => self.length::<1>().and_then(|len| self.text(at, len)),
            op::BINUNICODE => self.length::<4>().and_then(|len| self.text(at, len)),
            op::LONG1 => self.length::<1>().and_then(|len| self.scalar(at, len)),
            op::SHORT_BINBYTES => self.length::<1>().and_then(|len| self.bytes(len)),
            op::BINBYTES => self.length::<4>().and_then(|len| self.bytes(len)),
            op::BYTEARRAY8 => self.length::<8>().and_then(|len| self.bytes(len)),
            op::BINGET => self.length::<1>().and_then(|index| self.get(index)),
            op::LONG_BINGET => self.length::<4>().and_then(|index| self.get(index)),
            op::MARK => {
                self.push(Token::new(Kind::Other, self.floor))?;
                self.floor = self.height;
                Some(())
            }
            op::EMPTY_DICT => self.make(Token::new(Kind::Dict, at)),
            op::EMPTY_LIST => self.make(Token::new(Kind::List, at)),
            op::EMPTY_SET => self.make(Token::new(Kind::Set, at)),
            op::EMPTY_TUPLE => self.push(Token::new(Kind::EmptyTuple, at)),
            op::TUPLE1 | op::TUPLE2 | op::TUPLE3 => {
                self.pop(usize::from(opcode - op::TUPLE1) + 1)?;
                self.make(Token::new(Kind::Tuple, at))
            }
            op::TUPLE => self
                .pop_marked()
                .and(self.make(Token::new(Kind::Tuple, at))),
            op::FROZENSET => self.pop_marked().and(self.make(Token::OTHER)),
            op::APPEND => self.pop(1).and(self.fill(Kind::List)),
            op::APPENDS => self.pop_marked().and(self.fill(Kind::List)),
            op::ADDITEMS => self.pop_marked().and(self.fill(Kind::Set)),
            op::SETITEM => self.pop(2).and_then(|pairs| self.set_items(pairs)),
            op::SETITEMS => self.pop_marked().and_then(|pairs| self.set_items(pairs)),
            op::STACK_GLOBAL => {
                let [module, name] = self.pop_two()?;
                (module.is_text() && name.is_text()).then_some(())?;
                self.make(Token::new(Kind::Global, module.at.into()))
            }
            op::REDUCE | op::NEWOBJ => {
                let [class, args] = self.pop_two().filter(|[_, args]| args.is_tuple())?;
                if (opcode, class.kind, args.kind) != (op::NEWOBJ, Kind::Global, Kind::EmptyTuple) {
                    return self.make(Token::new(Kind::Object, at));
                }
                let instance = Token::new(Kind::Instance, at);
                self.note(
                    instance,
                    Token::OTHER,
                    Token::new(Kind::Text, class.at.into()),
                );
                self.make(instance)
            }
            op::BUILD => {
                let state = self.top()?;
                self.height -= 1;
                let object = self.top().filter(|token| token.is_object())?;
                self.note(object, Token::OTHER, state);
                Some(())
            }
            _ => None,
        }
    }

    /// An argument of `N` bytes that is a length or an index, if it is small enough to be valid.
    #[inline(always)]
    fn length<const N: usize>(&mut self) -> Option<usize> {
        let mut word = [0; 8];
        word[..N].copy_from_slice(self.cell.get(self.next..self.next + N)?);
        self.next += N;
        Some(u16::try_from(u64::from_le_bytes(word)).ok()?.into())
    }

    #[inline(always)]
    fn scalar(&mut self, at: usize, len: usize) -> Option<()> {
        self.next += len;
        self.push(Token::new(Kind::Scalar, at))
    }

    #[inline(always)]
    fn bytes(&mut self, len: usize) -> Option<()> {
        self.next += len;
        self.make(Token::OTHER)
    }

    /// Runs the commonest pair of opcodes, if they come next: an ASCII `str` of under 16 bytes, and
    /// its MEMOIZE.
    #[inline(always)]
    fn short_text(&mut self) -> Option<()> {
        let window: &[u8; 18] = self.cell.get(self.next..)?.first_chunk()?;
        let [op::SHORT_BINUNICODE, len @ ..16, ref rest @ ..] = *window else {
            return None;
        };
        let len = usize::from(len);
        let high_bits = u128::from_le_bytes(*rest) & HIGH_BITS[len];
        (high_bits == 0 && rest[len] == op::MEMOIZE).then_some(())?;
        let token = Token::text(self.next, rest, len);
        self.memoize(token)?;
        self.next += len + 3;
        self.push(token)
    }

    #[inline(always)]
    fn text(&mut self, at: usize, len: usize) -> Option<()> {
        let text = self.cell.get(self.next..self.next + len)?;
        is_utf8(text).then_some(())?;
        self.next += len;
        self.make(Token::text(at, text, len))
    }

    #[inline(always)]
    fn get(&mut self, index: usize) -> Option<()> {
        let token = *self.memo.get(index).filter(|_| index < self.memo_len)?;
        self.push(token)
    }

    #[inline(always)]
    fn push(&mut self, token: Token) -> Option<()> {
        *self.stack.get_mut(self.height)? = token;
        self.height += 1;
        Some(())
    }

    /// Pushes, and runs the MEMOIZE that must follow.
    #[inline(always)]
    fn make(&mut self, token: Token) -> Option<()> {
        (*self.cell.get(self.next)? == op::MEMOIZE).then_some(())?;
        self.next += 1;
        self.memoize(token)?;
        self.push(token)
    }

    #[inline(always)]
    fn memoize(&mut self, token: Token) -> Option<()> {
        *self.memo.get_mut(self.memo_len)? = token;
        self.memo_len += 1;
        Some(())
    }

    #[inline(always)]
    fn top(&self) -> Option<Token> {
        (self.height > self.floor).then_some(())?;
        self.stack.get(self.height - 1).copied()
    }

    /// Takes `count` values off the stack, and gives where they lie.
    #[inline(always)]
    fn pop(&mut self, count: usize) -> Option<Range<usize>> {
        let end = self.height;
        self.height = end.checked_sub(count).filter(|&left| left >= self.floor)?;
        Some(self.height..end)
    }

    #[inline(always)]
    fn pop_two(&mut self) -> Option<[Token; 2]> {
        let two = self.pop(2)?;
        self.stack.get(two)?.try_into().ok()
    }

    /// Takes the last MARK and all above it off the stack, and gives where the values lie.
    #[inline(always)]
    fn pop_marked(&mut self) -> Option<Range<usize>> {
        let values = self.floor..self.height;
        self.height = self.floor.checked_sub(1)?;
        self.floor = self.stack.get(self.height)?.at.into();
        Some(values)
    }

    /// Checks that the top of the stack takes items as a container of `kind` does.
    #[inline(always)]
    fn fill(&mut self, kind: Kind) -> Option<()> {
        let target = self.top()?;
        if target.kind != kind {
            target.is_object().then_some(())?;
            self.note(target, Token::OTHER, Token::OTHER);
        }
        Some(())
    }

    #[inline(always)]
    fn set_items(&mut self, pairs: Range<usize>) -> Option<()> {
        self.fill(Kind::Dict)?;
        let owner = self.top()?.at;
        let (pairs, []) = self.stack.get(pairs)?.as_chunks() else {
            return None;
        };
        for &[key, value] in pairs {
            if key.kind != Kind::Text || self.lengths >> (key.len % 64) & 1 != 0 {
                self.facts.push(Fact { owner, key, value });
            }
        }
        Some(())
    }

    #[inline(always)]
    fn note(&mut self, owner: Token, key: Token, value: Token) {
        let owner = owner.at;
        self.facts.push(Fact { owner, key, value });
    }
}
