// Cuts Markdown into pieces that can each be parsed alone, so that a delta redraws only the last.
// Where a cut falls depends only on the text, so a reload shows what the stream showed.

/** A piece this long ends at the next gap between blocks. */
const SHORTEST = 1000;
/** A piece this long also ends between two lines of code, rows of a table or items of a list. */
const LONG = 8000;
/** A piece this long ends wherever it is. */
const LONGEST = 32_000;

const FENCE = /^( *(?:[-+*] +|\d{1,9}[.)] +)?)(`{3,}(?=[^`]*$)|~{3,})/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+\r?\n$/;
const LIST_ITEM = /^([-+*]|\d{1,9}[.)]) /;

export interface Piece {
  source: string;
  /** The cut before it is inside a block, so its first block is the rest of that one. */
  continues: boolean;
  /** Where in the text it ends. */
  end: number;
}

export class Pieces {
  readonly #settled: Piece[] = [];
  /** The lines of the piece that is still growing. */
  #open = '';
  #continues = false;
  #read = 0;
  #lastLine = '\n';
  #fence: { marker: string; opening: string; isNested: boolean } | undefined;
  #tableHead = '';

  /** `text` must begin with the text of the call before. Only what was added is read. */
  of(text: string): Piece[] {
    for (let line; (line = nextLine(text, this.#read)); this.#read += line.length) this.#add(line);
    const source = this.#open + text.slice(this.#read);
    return [...this.#settled, { source, continues: this.#continues, end: text.length }];
  }

  #add(line: string): void {
    const fence = this.#fence;
    const isItem = LIST_ITEM.test(line);
    const beginsBlock = !fence && !this.#lastLine.trim() && /^\S/.test(line) && !isItem;
    const isRow = this.#tableHead.startsWith('|')
      ? line.startsWith('|')
      : /^\S/.test(this.#tableHead) && line.includes('|');
    const isJoint = this.#lastLine.endsWith('\n') && (fence ? !fence.isNested : isItem || isRow);
    if (this.#open.length >= (beginsBlock ? SHORTEST : isJoint ? LONG : LONGEST)) {
      this.#settled.push({ source: this.#open, continues: this.#continues, end: this.#read });
      // A block that goes on is opened again.
      const head = fence?.opening ?? this.#tableHead;
      this.#open = head.length < LONG / 2 ? head : '';
      this.#continues = !beginsBlock;
    }
    this.#open += line;

    const [, indent = '', marker = ''] = FENCE.exec(line) ?? [];
    if (fence) {
      if (marker.startsWith(fence.marker) && line.trim() === marker) this.#fence = undefined;
    } else if (marker) {
      this.#fence = { marker, opening: line.slice(indent.length), isNested: indent !== '' };
    } else if (!line.trim()) {
      this.#tableHead = '';
    } else if (!this.#tableHead && TABLE_RULE.test(line)) {
      this.#tableHead = this.#lastLine + line;
    }
    this.#lastLine = line;
  }
}

/** A whole line, or the start of one that is too long, or nothing while it may still grow. */
function nextLine(text: string, from: number): string {
  const ahead = text.slice(from, from + LONG);
  const end = ahead.indexOf('\n') + 1;
  if (end > 0 || ahead.length < LONG) return ahead.slice(0, end);
  const space = ahead.lastIndexOf(' ') + 1;
  return space > 0 ? ahead.slice(0, space) : ahead.replace(/[\ud800-\udbff]$/, '');
}
