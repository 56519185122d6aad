// The built-in functions that change nothing. A function that is not named here may do anything.
// Left out on purpose: sequences, locks, settings, files, large objects, and whatever runs a query given as text.

const names = `
  any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every
  group_concat max min mode percentile_cont percentile_disc range_agg regr_avgx regr_avgy regr_count
  regr_intercept regr_r2 regr_slope std stddev stddev_pop stddev_samp string_agg sum total var_pop var_samp variance

  cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number

  abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees div exp factorial floor gcd lcm ln log log10 log2 mod
  pi pow power radians rand random round scale sign sin sqrt tan trim_scale trunc truncate width_bucket

  if ifnull iif isnull num_nonnulls num_nulls

  adddate bin_to_uuid conv crc32 elt from_base64 inet_aton inet_ntoa mid schema sec_to_time strcmp subdate sysdate
  time_format time_to_sec to_base64 to_days unicode utc_date uuid_to_bin weekofyear
  json_pretty json_quote json_remove json_search json_set

  ascii bit_length btrim char_length character_length chr concat concat_ws convert_from convert_to decode encode
  field find_in_set format hex initcap instr lcase left length like_escape locate lower lpad ltrim md5 normalize
  octet_length overlay position printf quote quote_ident quote_literal quote_nullable regexp_count regexp_instr
  regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr
  repeat replace reverse right rpad rtrim sha1 sha2 sha256 sha512 similar_to_escape split_part starts_with
  string_to_array string_to_table strpos substr substring substring_index to_hex translate ucase unhex upper

  age clock_timestamp convert_tz curdate curtime date date_add date_bin date_format date_part date_sub date_trunc
  datediff datetime day dayname dayofmonth dayofweek dayofyear extract from_unixtime hour isfinite julianday
  justify_days justify_hours justify_interval last_day make_date make_interval make_time make_timestamp
  make_timestamptz minute month monthname now overlaps quarter second statement_timestamp str_to_date strftime
  timediff timestampadd timestampdiff timezone to_char to_date to_number to_timestamp transaction_timestamp
  unix_timestamp unixepoch utc_timestamp week weekday year yearweek pg_sleep

  array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position array_positions
  array_prepend array_remove array_replace array_to_string array_upper cardinality generate_series
  generate_subscripts unnest daterange int4range int8range isempty lower_inc lower_inf numrange tsrange tstzrange
  upper_inc upper_inf enum_first enum_last enum_range

  array_to_json json_agg json_array_elements json_array_elements_text json_array_length json_build_array
  json_build_object json_contains json_extract json_extract_path json_extract_path_text json_group_array
  json_group_object json_keys json_length json_object json_object_agg json_object_keys json_strip_nulls json_type
  json_typeof json_unquote json_valid jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_array_length
  jsonb_build_array jsonb_build_object jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_insert
  jsonb_object jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_match jsonb_path_query
  jsonb_path_query_array jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_typeof row_to_json
  to_json to_jsonb

  phraseto_tsquery plainto_tsquery setweight to_tsquery to_tsvector ts_headline ts_rank ts_rank_cd
  websearch_to_tsquery xpath xpath_exists gen_random_uuid uuid host masklen network text

  col_description current_database current_schema current_schemas current_setting database format_type
  has_column_privilege has_database_privilege has_function_privilege has_schema_privilege has_table_privilege
  inet_client_addr inet_server_addr inet_server_port obj_description pg_backend_pid pg_blocking_pids
  pg_column_size pg_current_wal_lsn pg_database_size pg_encoding_to_char pg_function_is_visible
  pg_get_constraintdef pg_get_expr pg_get_function_arguments pg_get_function_identity_arguments
  pg_get_function_result pg_get_functiondef pg_get_indexdef pg_get_partkeydef pg_get_ruledef
  pg_get_serial_sequence pg_get_triggerdef pg_get_userbyid pg_get_viewdef pg_has_role pg_indexes_size
  pg_is_in_recovery pg_last_wal_replay_lsn pg_last_xact_replay_timestamp pg_postmaster_start_time
  pg_relation_size pg_size_bytes pg_size_pretty pg_table_is_visible pg_table_size pg_total_relation_size
  pg_type_is_visible pg_typeof pg_wal_lsn_diff shobj_description sqlite_version to_regclass to_regtype typeof version
`;

const rowNames = `
  aclexplode json_each json_each_text json_to_record json_to_recordset json_tree jsonb_each jsonb_each_text
  jsonb_to_record jsonb_to_recordset pg_options_to_table pg_partition_tree pragma_foreign_key_list
  pragma_index_info pragma_index_list pragma_table_info pragma_table_list pragma_table_xinfo
`;

let known: { all: Set<string>; rows: Set<string> } | undefined;

export function changesNothing(name: string): boolean {
  return lists().all.has(name);
}

/** It gives rows with columns of their own, and not single values. */
export function givesRows(name: string): boolean {
  return lists().rows.has(name);
}

function lists(): NonNullable<typeof known> {
  const setOf = (text: string): Set<string> => new Set(text.trim().split(/\s+/));
  return (known ??= { all: setOf(names + rowNames), rows: setOf(rowNames) });
}
