import type { UsageTotal } from '@runstream/sdk';
import type { CSSProperties, KeyboardEvent, MouseEvent } from 'react';

import { dayName, figure, type Measure, sum } from './measures.js';

interface Props {
  measure: Measure;
  /** One for each day, the oldest first. */
  days: UsageTotal[];
  /** The day whose figure is shown in place of the whole period's. All charts share it. */
  shown: number | undefined;
  onPoint: (day: number | undefined) => void;
  onChoose: (day: number | undefined) => void;
}

/** One measure by day. To a keyboard and a screen reader it is a slider that reads out each day. */
export function Chart({ measure, days, shown, onPoint, onChoose }: Props) {
  const last = days.length - 1;
  const day = shown === undefined ? undefined : days[shown];
  const total = day ?? sum(days);
  const values = days.map(measure.of);
  const top = roundUp(Math.max(...values.map((value) => value ?? 0)));
  const dayAt = ({ clientX, currentTarget }: MouseEvent) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    return Math.max(0, Math.min(last, Math.floor(((clientX - left) / width) * days.length)));
  };
  const keyed = (event: KeyboardEvent) => {
    const [before, after] = shown === undefined ? [last, last] : [shown - 1, shown + 1];
    const moves = { ArrowLeft: before, ArrowDown: before, ArrowRight: after, ArrowUp: after };
    const to = ({ ...moves, Home: 0, End: last } as Partial<Record<string, number>>)[event.key];
    if ((to === undefined && event.key !== 'Escape') || event.altKey || event.metaKey) return;
    event.preventDefault();
    onPoint(undefined);
    onChoose(to && Math.max(0, Math.min(last, to)));
  };
  return (
    <section className={`chart ${measure.sort}`} aria-label={measure.label}>
      <h2>
        {measure.label} <span>{dayName(day?.day)}</span>
      </h2>
      <p>
        <strong>{figure(measure, total)}</strong>
        <span className="muted clipped">{measure.detail(total)}</span>
      </p>
      <div className="axis" aria-hidden="true">
        {top > 0 && measure.format(top)}
      </div>
      <div
        className="plot"
        role="slider"
        tabIndex={0}
        aria-label={`${measure.label} by day`}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={shown ?? last}
        aria-valuetext={`${dayName(day?.day) || 'All days'}: ${figure(measure, total)}`}
        onKeyDown={keyed}
        onPointerMove={(event) => onPoint(dayAt(event))}
        onPointerLeave={() => onPoint(undefined)}
        onClick={(event) => onChoose(dayAt(event))}
      >
        {values.map((value, index) => (
          <span
            key={index}
            className={index === shown ? 'shown' : undefined}
            data-empty={value ? undefined : ''}
            style={{ '--share': String(value ? value / top : 0) } as CSSProperties}
          />
        ))}
      </div>
      <div className="axis" aria-hidden="true">
        <span>{dayName(days[0]?.day)}</span>
        <span>{dayName(days[last]?.day)}</span>
      </div>
    </section>
  );
}

/** The least round number that is no smaller. */
function roundUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value));
  const steps = value < 10 ? [1, 2, 3, 4, 5, 6, 8] : [1, 1.5, 2, 3, 4, 5, 6, 8];
  return unit * (steps.find((step) => step * unit >= value) ?? 10);
}
