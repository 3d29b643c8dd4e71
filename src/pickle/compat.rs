//! Python 2's names for what Python 3 renamed.
//!
//! Python 3 writes the old names under protocols 0 to 2, and translates them back only when it
//! loads those protocols. So they must be translated before a graph is written as protocol 5.

/// What Python 3 finds in `builtins`. For any other name it imports a module `exceptions`.
const EXCEPTIONS: &str = "ArithmeticError AssertionError AttributeError BaseException BufferError \
    BytesWarning DeprecationWarning EOFError EnvironmentError Exception \
    FloatingPointError FutureWarning GeneratorExit IOError ImportError \
    ImportWarning IndentationError IndexError KeyError KeyboardInterrupt \
    LookupError MemoryError NameError NotImplementedError OSError \
    OverflowError PendingDeprecationWarning ReferenceError RuntimeError \
    RuntimeWarning StopIteration SyntaxError SyntaxWarning SystemError \
    SystemExit TabError TypeError UnboundLocalError UnicodeDecodeError \
    UnicodeEncodeError UnicodeError UnicodeTranslateError UnicodeWarning \
    UserWarning ValueError Warning ZeroDivisionError WindowsError";
const PROCESS_ERRORS: &str = "AuthenticationError BufferTooShort ProcessError TimeoutError";
const URL_REQUESTS: &str = "getproxies pathname2url url2pathname urlcleanup urlopen urlretrieve";

/// The Python 3 module and name of a global, if they differ from those given.
pub(super) fn renamed(module: &str, name: &str) -> Option<(&'static str, Option<&'static str>)> {
    let (module, name) = match (module, name) {
        ("__builtin__", "xrange") => ("builtins", "range"),
        ("__builtin__", "reduce") => ("functools", "reduce"),
        ("__builtin__", "intern") => ("sys", "intern"),
        ("__builtin__", "unichr") => ("builtins", "chr"),
        ("__builtin__", "unicode") => ("builtins", "str"),
        ("__builtin__", "long") => ("builtins", "int"),
        ("itertools", "izip") => ("builtins", "zip"),
        ("itertools", "imap") => ("builtins", "map"),
        ("itertools", "ifilter") => ("builtins", "filter"),
        ("itertools", "ifilterfalse") => ("itertools", "filterfalse"),
        ("itertools", "izip_longest") => ("itertools", "zip_longest"),
        ("UserDict", "IterableUserDict") => ("collections", "UserDict"),
        ("__builtin__", "basestring") => ("builtins", "str"),
        ("exceptions", "StandardError") => ("builtins", "Exception"),
        ("socket", "_socketobject") => ("socket", "SocketType"),
        _ => return Some((moved_to(module, name)?, None)),
    };
    Some((module, Some(name)))
}

/// The Python 3 module of a global that kept its name.
fn moved_to(module: &str, name: &str) -> Option<&'static str> {
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    Some(match module {
        "exceptions" if is_among(EXCEPTIONS) => "builtins",
        "_socket" if name == "fromfd" => "socket",
        "_multiprocessing" if name == "Connection" => "multiprocessing.connection",
        "multiprocessing.process" if name == "Process" => "multiprocessing.context",
        "multiprocessing.forking" if name == "Popen" => "multiprocessing.popen_fork",
        "multiprocessing" if is_among(PROCESS_ERRORS) => "multiprocessing.context",
        "urllib" if name == "ContentTooShortError" => "urllib.error",
        "urllib" if is_among("quote quote_plus unquote unquote_plus urlencode") => "urllib.parse",
        "urllib" if is_among(URL_REQUESTS) => "urllib.request",
        "urllib2" if is_among("HTTPError URLError") => "urllib.error",
        "__builtin__" => "builtins",
        "copy_reg" => "copyreg",
        "Queue" => "queue",
        "SocketServer" => "socketserver",
        "ConfigParser" => "configparser",
        "repr" => "reprlib",
        "tkFileDialog" | "FileDialog" => "tkinter.filedialog",
        "tkSimpleDialog" | "SimpleDialog" => "tkinter.simpledialog",
        "tkColorChooser" => "tkinter.colorchooser",
        "tkCommonDialog" => "tkinter.commondialog",
        "Dialog" => "tkinter.dialog",
        "Tkdnd" => "tkinter.dnd",
        "tkFont" => "tkinter.font",
        "tkMessageBox" => "tkinter.messagebox",
        "ScrolledText" => "tkinter.scrolledtext",
        "Tkconstants" => "tkinter.constants",
        "Tix" => "tkinter.tix",
        "ttk" => "tkinter.ttk",
        "Tkinter" => "tkinter",
        "markupbase" => "_markupbase",
        "_winreg" => "winreg",
        "thread" => "_thread",
        "dummy_thread" => "_dummy_thread",
        "dbhash" => "dbm.bsd",
        "dumbdbm" => "dbm.dumb",
        "dbm" => "dbm.ndbm",
        "gdbm" => "dbm.gnu",
        "xmlrpclib" => "xmlrpc.client",
        "SimpleXMLRPCServer" | "DocXMLRPCServer" => "xmlrpc.server",
        "httplib" => "http.client",
        "htmlentitydefs" => "html.entities",
        "HTMLParser" => "html.parser",
        "Cookie" => "http.cookies",
        "cookielib" => "http.cookiejar",
        "BaseHTTPServer" | "SimpleHTTPServer" | "CGIHTTPServer" => "http.server",
        "test.test_support" => "test.support",
        "commands" => "subprocess",
        "urlparse" => "urllib.parse",
        "robotparser" => "urllib.robotparser",
        "urllib2" => "urllib.request",
        "anydbm" | "whichdb" => "dbm",
        "_abcoll" => "collections.abc",
        "cPickle" => "pickle",
        "_elementtree" => "xml.etree.ElementTree",
        "UserDict" | "UserList" | "UserString" => "collections",
        "StringIO" | "cStringIO" => "io",
        _ => return None,
    })
}
