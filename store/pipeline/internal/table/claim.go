package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Claims is the table with one row for each mirror in the database.
const Claims = "rangestore_pipelines"

// format is the version of claims and checkpoints.
const format = 1

// positions holds, for each input, the position of its last whole item.
type positions map[string]uint64

// claim is a row of Claims, without its positions.
type claim struct {
	format               int
	pipeline, id, output string
	values               ValueType
	replicaVersion       uint64
}

const (
	createClaims = `CREATE TABLE IF NOT EXISTS ` + Claims + ` (
	table_name %s NOT NULL PRIMARY KEY, format integer NOT NULL,
	pipeline text NOT NULL, pipeline_id text NOT NULL, output text NOT NULL,
	value_type text NOT NULL, replica_version bigint NOT NULL, positions text NOT NULL)`
	// lockClaim returns the table's row, which has format 0 if there was none.
	lockClaim = `INSERT INTO ` + Claims + ` VALUES ($1, 0, '', '', '', '', 0, '{}')
	ON CONFLICT (table_name) DO UPDATE SET table_name = excluded.table_name
	RETURNING format, pipeline, pipeline_id, output, value_type, replica_version, positions`
	takeClaim = `UPDATE ` + Claims + ` SET format = $2, pipeline = $3, pipeline_id = $4, output = $5,
	value_type = $6, replica_version = $7, positions = $8 WHERE table_name = $1`
	advanceClaim = `UPDATE ` + Claims + ` SET positions = $2 WHERE table_name = $1`
	countOutputs = `SELECT count(*) FROM ` + Claims + ` WHERE pipeline_id = $1 AND output <> $2`
)

// errDeposed is not permanent: the copy goes back to waiting for the lease.
var errDeposed = errors.New("another copy of the pipeline has taken over")

// lock locks the table's row until the transaction ends, and reads it.
func (o *output) lock(ctx context.Context) (c claim, held positions, err error) {
	var text string
	err = o.conn.QueryRowContext(ctx, lockClaim, o.table).
		Scan(&c.format, &c.pipeline, &c.id, &c.output, &c.values, &c.replicaVersion, &text)
	if err != nil {
		return c, nil, err
	}
	if c.format > format {
		return c, nil, refuse("its row in %s has format %d, and this release reads up to %d", Claims, c.format, format)
	}
	if err := json.Unmarshal([]byte(text), &held); err != nil || held == nil {
		return c, nil, refuse("its row in %s has malformed positions %q", Claims, text)
	}
	return c, held, nil
}

// take makes o the table's only writer, and learns what the table holds, which
// must be no less than floor. It creates what is missing.
func (o *output) take(ctx context.Context, floor positions) error {
	if err := o.db.TakeOver(ctx, o.conn, o.claim.id+"\x00"+o.claim.output, o.claim.replicaVersion); err != nil {
		return err
	}
	if err := o.createClaims(ctx); err != nil {
		return err
	}
	if err := o.exec(ctx, o.db.Dialect().Begin); err != nil {
		return err
	}
	found, held, err := o.lock(ctx)
	if err != nil {
		return err
	}
	ours := found.id == o.claim.id && found.output == o.claim.output
	if ours && found.replicaVersion > o.claim.replicaVersion {
		return errDeposed
	}
	columns, err := o.columns(ctx, o.table)
	if err != nil {
		return err
	}
	if len(columns) == 0 { // a claim ends with its table
		found, held = claim{}, positions{}
	} else if err := o.checkTable(found, columns); err != nil {
		return err
	}
	for input, position := range floor {
		if held[input] < position {
			return refuse("it holds input %q up to position %d, but the pipeline has delivered up to %d: "+
				"this is another database, or it lost data; drop the table and remove the pipeline to start over",
				input, held[input], position)
		}
	}
	if found.format == 0 {
		if err := o.createTable(ctx); err != nil {
			return err
		}
	}
	text, err := json.Marshal(held)
	if err != nil {
		return err
	}
	c := o.claim
	err = o.exec(ctx, takeClaim, o.table, c.format, c.pipeline, c.id, c.output, string(c.values), c.replicaVersion, string(text))
	if err != nil {
		return err
	}
	o.held = held
	return o.exec(ctx, "COMMIT")
}

// checkTable refuses an existing table that o must not write.
func (o *output) checkTable(found claim, columns []string) error {
	switch shape := o.db.Shape(o.claim.values); {
	case found.format != 0 && (found.id != o.claim.id || found.output != o.claim.output):
		return refuse("it belongs to another pipeline or output: output %q of pipeline %q with ID %s; drop it or choose another table",
			found.output, found.pipeline, found.id)
	case found.format != 0 && found.values != o.claim.values:
		return refuse("it has value type %s, not %s", found.values, o.claim.values)
	case !slices.Equal(columns, shape):
		return refuse("it has columns (%s), not (%s)", strings.Join(columns, ", "), strings.Join(shape, ", "))
	}
	return nil
}

// createClaims looks first, because even IF NOT EXISTS needs the right to create.
func (o *output) createClaims(ctx context.Context) error {
	if columns, err := o.columns(ctx, Claims); err != nil || len(columns) > 0 {
		return err
	}
	return o.exec(ctx, fmt.Sprintf(createClaims, o.db.Dialect().NameType))
}

// createTable makes the mirror, or adopts an empty table of its shape.
func (o *output) createTable(ctx context.Context) error {
	if o.db.Dialect().OneWriter {
		// One output's image would hold the lock that the other needs for the same batch.
		var others int
		if err := o.conn.QueryRowContext(ctx, countOutputs, o.claim.id, o.claim.output).Scan(&others); err != nil {
			return err
		}
		if others > 0 {
			return refuse("the pipeline has another output in this database, which allows one writer at a time")
		}
	}
	name, shape := Quote(o.table), strings.Join(o.db.Shape(o.claim.values), ", ")
	if err := o.exec(ctx, "CREATE TABLE IF NOT EXISTS "+name+" ("+shape+")"); err != nil {
		return err
	}
	var filled bool
	if err := o.conn.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+name+")").Scan(&filled); err != nil {
		return err
	}
	if filled {
		return refuse("it has rows, but no position in %s; drop it or choose another table", Claims)
	}
	return o.db.Index(ctx, o.conn, o.table)
}

func (o *output) columns(ctx context.Context, table string) ([]string, error) {
	rows, err := o.conn.QueryContext(ctx, o.db.Dialect().Columns, table)
	if err != nil {
		return nil, err
	}
	var columns []string
	for rows.Next() {
		var column string
		if err := rows.Scan(&column); err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		columns = append(columns, column)
	}
	return columns, errors.Join(rows.Err(), rows.Close())
}
