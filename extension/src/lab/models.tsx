import { Time } from "@jupyterlab/coreutils";
import { ReactWidget } from "@jupyterlab/ui-components";
import { Poll } from "@lumino/polling";
// biome-ignore lint/correctness/noUnusedImports: JSX compiles to calls of the React that JupyterLab shares
import * as React from "react";
import { sidebarIcon } from "./icons";
import type { ModelFile, Server } from "./server";

/** The sidebar's list of models. It asks the server only while it is on show. */
export class ModelList extends ReactWidget {
  private models?: ModelFile[];
  private problem = "";
  private readonly poll = new Poll({
    auto: false,
    factory: () => this.refresh(),
    frequency: { interval: 3000 },
  });

  constructor(
    private readonly server: Server,
    private readonly open: (name: string) => void,
  ) {
    super();
    this.id = "net-workbench-models";
    this.title.icon = sidebarIcon;
    this.title.caption = "Net Workbench models";
    this.addClass("wb-models");
  }

  protected onAfterShow(): void {
    void this.poll.start();
  }

  protected onAfterHide(): void {
    void this.poll.stop();
  }

  dispose(): void {
    this.poll.dispose();
    super.dispose();
  }

  private async refresh(): Promise<void> {
    try {
      this.models = await this.server.models();
      this.problem = "";
    } catch (error) {
      this.problem = `The models could not be listed. ${error}`;
    }
    this.update();
  }

  protected render() {
    return (
      <>
        <h2>Models</h2>
        {this.problem && <p role="alert">{this.problem}</p>}
        {this.models?.length === 0 && (
          <p>
            No models yet. Run <code>wb.open("name")</code> in a notebook to make one.
          </p>
        )}
        {this.models?.map(({ name, path, size, modified }) => (
          <button
            key={path}
            type="button"
            className="wb-model"
            title={path}
            onClick={() => this.open(name)}
          >
            <b>{name}</b>
            <small>
              {megabytes.format(size / 1e6)} · {Time.formatHuman(new Date(modified * 1000))}
            </small>
          </button>
        ))}
      </>
    );
  }
}

const megabytes = new Intl.NumberFormat("en", {
  style: "unit",
  unit: "megabyte",
  maximumSignificantDigits: 2,
});
