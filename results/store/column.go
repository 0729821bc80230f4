package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// timeLayout sorts as text, and SQLite's date functions read it.
const timeLayout = "2006-01-02T15:04:05.000000000Z"

// column ties a column to a field, for both reading and writing.
type column struct {
	name string
	// field points to an int, int64, float64, string, bool or time.Time, or is a list or an object.
	field any
	// zeroIsNull stores the zero value as NULL.
	zeroIsNull bool
	// present, if set, says whether the struct that holds the field exists. If not, the column is NULL.
	present *bool
	// since is the schema version that added the column, or zero for the first.
	since int
}

func plain(name string, field any) column { return column{name: name, field: field} }

func nullable(name string, field any) column {
	return column{name: name, field: field, zeroIsNull: true}
}

func addedIn(version int, groups ...[]column) []column {
	columns := slices.Concat(groups...)
	for i := range columns {
		columns[i].since = version
	}
	return columns
}

// encoded is a list or a map, kept as JSON.
type encoded struct {
	pointer any
	empty   string
	decode  func(text string) error
}

func list[T any](p *[]T) encoded { return encode(p, "[]", slices.Clone) }

func object[M ~map[string]int64](p *M) encoded { return encode(p, "{}", maps.Clone) }

// encode remembers the last text that it decoded, since neighbouring rows mostly repeat it.
func encode[T any](p *T, empty string, clone func(T) T) encoded {
	var last T
	var lastText string
	return encoded{p, empty, func(text string) error {
		if text != lastText {
			if err := json.Unmarshal([]byte(text), p); err != nil {
				return err
			}
			last, lastText = *p, text
		}
		*p = clone(last)
		return nil
	}}
}

// Value gives what is stored for the field.
func (c *column) Value() (driver.Value, error) {
	if c.present != nil && !*c.present || c.zeroIsNull && reflect.ValueOf(c.field).Elem().IsZero() {
		return nil, nil
	}
	switch p := c.field.(type) {
	case *time.Time:
		if p.IsZero() {
			return nil, nil
		}
		return p.UTC().Format(timeLayout), nil
	case encoded:
		text, err := json.Marshal(p.pointer)
		if string(text) == "null" {
			return p.empty, nil
		}
		return string(text), err
	}
	return driver.DefaultParameterConverter.ConvertValue(c.field)
}

// Scan reads into a zeroed field. It does without database/sql's conversions, which parse each
// integer from text and would double the time to load a large study.
func (c *column) Scan(src any) (err error) {
	if src == nil {
		return nil
	}
	if c.present != nil {
		*c.present = true
	}
	n, isNumber := src.(int64)
	text, isText := src.(string)
	ok := false
	switch p := c.field.(type) {
	case *int:
		*p, ok = int(n), isNumber
	case *int64:
		*p, ok = n, isNumber
	case *bool:
		*p, ok = n != 0, isNumber
	case *float64:
		*p, ok = src.(float64)
	case *string:
		*p, ok = text, isText
	case *time.Time:
		*p, err = time.Parse(time.RFC3339Nano, text)
		ok = isText
	case encoded:
		if ok = isText; text != p.empty {
			err = p.decode(text)
		}
	}
	if !ok {
		return fmt.Errorf("%v is of the wrong type", src)
	}
	return err
}

// table reads and writes rows of type R, through one row that its columns point into.
type table[R any] struct {
	row       *R
	columns   []any // each a *column
	selectSQL string
	insertSQL string
	updateSQL string
}

// newTable makes a table as that version of the schema has it. Its first column is the one that update finds a row by.
func newTable[R any](name string, version int, bind func(*R) []column) table[R] {
	t := table[R]{row: new(R)}
	var names, qualified, slots []string
	for i, c := range slices.DeleteFunc(bind(t.row), func(c column) bool { return c.since > version }) {
		t.columns = append(t.columns, &c)
		names, qualified = append(names, c.name), append(qualified, name+"."+c.name)
		slots = append(slots, fmt.Sprintf("?%d", i+1))
	}
	t.selectSQL = fmt.Sprintf("SELECT %s FROM %s ", strings.Join(qualified, ","), name)
	t.insertSQL = fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", name, strings.Join(names, ","), strings.Join(slots, ","))
	t.updateSQL = fmt.Sprintf("UPDATE %s SET (%s) = (%s) WHERE %s = ?1", name, strings.Join(names[1:], ","), strings.Join(slots[1:], ","), names[0])
	return t
}

func (t table[R]) exec(tx *tx, query string, row R) (sql.Result, error) {
	*t.row = row
	return tx.exec(query, t.columns...)
}

func (t table[R]) insert(tx *tx, row R) error {
	_, err := t.exec(tx, t.insertSQL, row)
	return err
}

// save inserts row if id is zero and otherwise updates it, if it meets the further condition. It gives the row's ID.
func (t table[R]) save(tx *tx, id int64, row R, condition string) (int64, error) {
	if id == 0 {
		result, err := t.exec(tx, t.insertSQL, row)
		if err != nil {
			return 0, err
		}
		return result.LastInsertId()
	}
	result, err := t.exec(tx, t.updateSQL+condition, row)
	return id, touched(result, err, id)
}

// touched turns a statement that found no row into an error.
func touched(result sql.Result, err error, id int64) error {
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return fmt.Errorf("record %d is not there to update", id)
}

// each visits the rows that the rest of a SELECT picks. The row is reused between visits.
func (t table[R]) each(tx *tx, visit func(*R), rest string, args ...any) error {
	rows, err := tx.Query(t.selectSQL+rest, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var zero R
		*t.row = zero
		if err := rows.Scan(t.columns...); err != nil {
			return err
		}
		visit(t.row)
	}
	return rows.Err()
}
