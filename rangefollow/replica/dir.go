package replica

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rangestore/rangestore/kv"
)

// formatVersion covers the label and the layout of the database.
const formatVersion = 1

// What a replica's directory holds.
const (
	lockName  = "LOCK"
	labelName = "REPLICA"
	dataName  = "data"
)

// maxLabelSize bounds how much is read of a file that may be anything.
const maxLabelSize = 4 << 10

// directory is a replica's locked directory and the label in it.
//
// The label names the format, and counts the commits that the database has
// synced. Pebble takes a log that was cut short for a crash, and quietly opens
// at an earlier state; the count gives that away. It is rewritten in place after
// each commit, without a sync, so it may be low but is never high. It is 0 only
// while the database is being created.
type directory struct {
	path  string
	lock  io.Closer
	label *os.File

	// mu orders the writers of a set.
	mu      sync.Mutex
	commits uint64
}

// openDirectory makes a new or empty directory a replica's, unless readOnly. It
// leaves no trace in a directory that is somebody else's.
func openDirectory(path string, readOnly bool) (*directory, error) {
	if !readOnly {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
	}
	// Within one process, locks are told apart only by their paths.
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, err
	}
	fresh, err := survey(path, readOnly)
	if err != nil {
		return nil, err
	}

	d := &directory{path: path}
	if d.lock, err = vfs.Default.Lock(filepath.Join(path, lockName)); err != nil {
		if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
			return nil, err
		}
		return nil, fmt.Errorf("it is in use by another replica: %w", err)
	}
	if err := d.openLabel(fresh, readOnly); err != nil {
		return nil, errors.Join(err, d.close())
	}
	if readOnly && d.commits == 0 {
		return nil, errors.Join(ErrNotReady, d.close())
	}
	return d, nil
}

// survey reports whether path has yet to hold a database, and refuses it if it
// is not a replica's.
func survey(path string, readOnly bool) (fresh bool, err error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return false, err
	}
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); name != lockName && name != "lost+found" {
			names = append(names, name)
		}
	}
	switch {
	case len(names) == 0 && readOnly:
		return false, fmt.Errorf("%w: it is empty, and holds no replica", kv.ErrWrongStore)
	case len(names) == 0:
		return true, nil
	case slices.Contains(names, labelName):
		return len(names) == 1, nil
	case slices.Contains(names, "raft.db"):
		return false, fmt.Errorf("%w: it belongs to a node, not to a replica", kv.ErrWrongStore)
	case slices.Equal(names, []string{dataName}) && len(entries) > 1:
		return false, fmt.Errorf("%w: the file %s is missing", kv.ErrDamaged, labelName)
	}
	return false, fmt.Errorf("%w: it is neither a replica's nor empty: it holds %q", kv.ErrWrongStore, names[0])
}

func (d *directory) openLabel(fresh, readOnly bool) (err error) {
	flags := os.O_RDWR | os.O_CREATE
	if readOnly {
		flags = os.O_RDONLY
	}
	if d.label, err = os.OpenFile(filepath.Join(d.path, labelName), flags, 0o600); err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(d.label, maxLabelSize))
	if err != nil {
		return err
	}
	if !fresh || len(text) > 0 {
		d.commits, err = decodeLabel(text)
		return err
	}
	if readOnly {
		return nil
	}
	if err := d.writeLabel(); err != nil {
		return err
	}
	return errors.Join(d.label.Sync(), syncDir(d.path), syncDir(filepath.Dir(d.path)))
}

// count records that the database has synced one more commit.
func (d *directory) count() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.commits++
	return d.writeLabel()
}

func (d *directory) writeLabel() error {
	_, err := d.label.WriteAt(encodeLabel(d.commits), 0)
	return err
}

func (d *directory) close() error {
	var err error
	if d.label != nil {
		err = d.label.Close()
	}
	return errors.Join(err, d.lock.Close())
}

// encodeLabel always gives the same length, well within one disk sector.
func encodeLabel(commits uint64) []byte {
	text := fmt.Appendf(nil, "rangestore replica format %d\ncommits %020d\n", formatVersion, commits)
	return fmt.Appendf(text, "crc %08x\n", crc32.ChecksumIEEE(text))
}

func decodeLabel(text []byte) (commits uint64, err error) {
	var version uint64
	_, err = fmt.Sscanf(string(text), "rangestore replica format %d\ncommits %d\n", &version, &commits)
	if version > formatVersion {
		return 0, fmt.Errorf("%w: it has format %d, and this build reads up to format %d", kv.ErrVersion, version, formatVersion)
	}
	if err != nil || !bytes.Equal(text, encodeLabel(commits)) {
		return 0, fmt.Errorf("%w: the file %s was cut short or altered", kv.ErrDamaged, labelName)
	}
	return commits, nil
}

func syncDir(path string) error {
	dir, err := vfs.Default.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
