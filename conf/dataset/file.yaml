_target_: spikecli.data.File
path: null # separated text (also packed), a spreadsheet, Parquet, ...: see docs/reference/data.md
target: null # the column to predict, or several as [a,b]
features: null # the input columns, as [a,b]; null takes all others, or none beside latlon
ignore: [] # columns to leave out when features is null
latlon: null # [latitude,longitude]: columns in degrees, mapped onto the sphere
test_path: null # a file of test rows, in place of a random split
test_fraction: 0.2 # the share of rows held out; 0 trains on all rows
standardize: true # inputs and target to mean 0 and variance 1; results keep the file's units
encoding: utf-8 # or cp1252, utf-16, ...
separator: auto # comma, semicolon, tab, pipe or space
decimal: auto # point or comma
header: auto # the line with the column names, or none
skip_lines: [] # lines of path to leave out, counted from 1
test_skip_lines: [] # the same for test_path
missing: impute # fills in inputs; drop leaves out the rows that lack a used value; or refuse
check_totals: true # look for a last row that is a total
missing_values: null # further codes for a missing value, as [-999]; [] says that there are none
categories: [] # inputs to read as categories, whatever they hold
encoder: null # for columns of picture paths or of prose: patches, or a Hugging Face model
date_order: auto # dmy, mdy or ymd, for dates such as 01/02/03
sheet: null # a spreadsheet's sheet, by name or by number from 1; null takes the first with the target
test_sheet: null # the same for test_path; null follows sheet
split: auto # random, time or group; auto tests on the latest rows where there is a date
group: null # the column whose rows stay on one side of the split
n_train: null # the size of a random subset of the training rows; null takes all
n_test: null # the same for the test rows
