// Reads JSON in pieces, and looks at each character once.

/** The server reads no deeper JSON. */
const MAX_DEPTH = 127;
/**
 * How many entries of unfinished arrays and objects a new value may copy for each new character.
 * Wider ones wait for more text, which keeps the whole cost in line with the length.
 */
const COPIES_PER_CHARACTER = 32;

const PLAIN_TEXT = /[ !#-[\]-\uffff]+/y;
const WORD = /[\w.+-]+/y;
const WHITESPACE = ' \t\r\n';

/** An unfinished array or object, with its finished entries. */
interface Frame {
  entries: unknown[] | Record<string, unknown>;
  size: number;
  /** In an object, the key of the value that is being written. */
  key: string;
}

type Expecting =
  | 'value'
  | 'valueOrClose'
  | 'key'
  | 'keyOrClose'
  | 'colon'
  | 'commaOrClose'
  | 'keyText'
  | 'valueText'
  | 'word'
  | 'end'
  /** The text is no JSON, but may have some in a Markdown code fence. */
  | 'fence'
  | 'language'
  | 'nothing';

function add(entries: Frame['entries'], key: string, value: unknown): void {
  if (Array.isArray(entries)) entries.push(value);
  // Assigning to `__proto__` would set the prototype.
  else {
    const plain = { value, configurable: true, enumerable: true, writable: true };
    Object.defineProperty(entries, key, plain);
  }
}

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/**
 * The value of JSON text that is still being written. Each value is a prefix of the next: strings
 * grow, a number, `true`, `false` or `null` comes whole, and a key comes with its value.
 */
export class PartialJson {
  #expecting: Expecting = 'value';
  #frames: Frame[] = [];
  /** The string or word that is being written. */
  #token = '';
  /** An unfinished escape, from its backslash. */
  #escape = '';
  /** The first half of a surrogate pair, which waits for the second. */
  #half = '';
  #backticks = 0;
  #value: unknown;
  #hasChanged = false;
  #newCharacters = 0;

  push(text: string): void {
    this.#newCharacters += text.length;
    for (let at = 0; at < text.length;) at += this.#read(text, at);
  }

  /** Says that no text follows, which ends a number that stands alone. */
  end(): void {
    if (this.#expecting === 'word' && this.#frames.length === 0) this.#endWord();
    this.#newCharacters = Infinity;
  }

  /**
   * The value so far, or `undefined` if there is none or the text is not JSON. It is never changed
   * afterwards, and shares its finished parts with later values.
   */
  get value(): unknown {
    if (!this.#hasChanged) return this.#value;
    const width = this.#frames.reduce((sum, { size }) => sum + size, 0);
    if (width > this.#newCharacters * COPIES_PER_CHARACTER) return this.#value;
    let value: unknown = this.#expecting === 'valueText' ? this.#token : undefined;
    for (const { entries, key } of this.#frames.toReversed()) {
      const copy = Array.isArray(entries) ? entries.slice() : { ...entries };
      if (value !== undefined) add(copy, key, value);
      value = copy;
    }
    this.#newCharacters = 0;
    this.#settle(value);
    return value;
  }

  /** Gives the number of characters that it took. With 0, the state has changed. */
  #read(text: string, at: number): number {
    const char = text.charAt(at);
    switch (this.#expecting) {
      case 'nothing':
        return text.length - at;
      case 'keyText':
      case 'valueText':
        return this.#readString(text, at);
      case 'word': {
        WORD.lastIndex = at;
        const more = WORD.exec(text)?.[0] ?? '';
        if (more) this.#token += more;
        else this.#endWord();
        return more.length;
      }
      case 'fence':
        this.#backticks = char === '`' ? this.#backticks + 1 : 0;
        if (this.#backticks === 3) this.#expecting = 'language';
        return 1;
      case 'language':
        if (/[`a-z]/i.test(char)) return 1;
        this.#expecting = 'value';
        return 0;
      default:
        return WHITESPACE.includes(char) ? 1 : this.#readMark(char);
    }
  }

  #readMark(char: string): number {
    const expecting = this.#expecting;
    const frame = this.#frames.at(-1);
    const isArray = Array.isArray(frame?.entries);
    if (frame && expecting.endsWith('OrClose') && char === (isArray ? ']' : '}')) {
      this.#frames.pop();
      this.#endValue(frame.entries);
    } else if (expecting === 'commaOrClose' && char === ',') {
      this.#expecting = isArray ? 'value' : 'key';
    } else if (expecting === 'colon' && char === ':') {
      this.#expecting = 'value';
    } else if (expecting.startsWith('key') && char === '"') {
      [this.#expecting, this.#token] = ['keyText', ''];
    } else {
      return expecting.startsWith('value') ? this.#beginValue(char) : this.#fail();
    }
    return 1;
  }

  #beginValue(char: string): number {
    this.#token = '';
    if (char === '"') {
      this.#expecting = 'valueText';
    } else if (char === '[' || char === '{') {
      if (this.#frames.length === MAX_DEPTH) return this.#fail();
      this.#frames.push({ entries: char === '[' ? [] : {}, size: 0, key: '' });
      this.#expecting = char === '[' ? 'valueOrClose' : 'keyOrClose';
    } else {
      this.#expecting = 'word';
      return 0;
    }
    this.#hasChanged = true;
    return 1;
  }

  #readString(text: string, at: number): number {
    const char = text.charAt(at);
    if (this.#escape || char === '\\') {
      this.#escape += char;
      if (this.#escape.length < (this.#escape[1] === 'u' ? 6 : 2)) return 1;
      const meant = parsed(`"${this.#escape}"`);
      if (typeof meant !== 'string') return this.#fail();
      this.#escape = '';
      this.#extend(meant);
      return 1;
    }
    if (char === '"') {
      const [whole, frame] = [this.#token + this.#half, this.#frames.at(-1)];
      this.#half = '';
      if (frame && this.#expecting === 'keyText') [frame.key, this.#expecting] = [whole, 'colon'];
      else this.#endValue(whole);
      return 1;
    }
    PLAIN_TEXT.lastIndex = at;
    const plain = PLAIN_TEXT.exec(text)?.[0];
    if (!plain) return this.#fail();
    this.#extend(plain);
    return plain.length;
  }

  #extend(text: string): void {
    const half = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : '';
    const more = this.#half + (half ? text.slice(0, -1) : text);
    this.#token += more;
    this.#half = half;
    if (more && this.#expecting === 'valueText') this.#hasChanged = true;
  }

  #endWord(): void {
    const value = parsed(this.#token);
    if (value === undefined) this.#fail();
    else this.#endValue(value);
  }

  #endValue(value: unknown): void {
    const frame = this.#frames.at(-1);
    if (frame) {
      add(frame.entries, frame.key, value);
      frame.size += 1;
      [this.#expecting, this.#hasChanged] = ['commaOrClose', true];
    } else {
      this.#expecting = this.#isFenced ? 'nothing' : 'end';
      this.#settle(value);
    }
  }

  get #isFenced(): boolean {
    return this.#backticks === 3;
  }

  #fail(): 0 {
    [this.#frames, this.#escape, this.#half] = [[], '', ''];
    this.#expecting = this.#isFenced ? 'nothing' : 'fence';
    this.#settle(undefined);
    return 0;
  }

  #settle(value: unknown): void {
    [this.#value, this.#hasChanged] = [value, false];
  }
}
